#include "harness/identify.h"

#include "cli/selection.h"
#include "harness/backends.h"
#include "harness/files.h"
#include "harness/text.h"
#include "properties/ops.h"

namespace lastbit::cli {

Status identify_command(const Options& options) {
  const Space space = select_one(options, "identify");
  if (options.backends.size() > 1 || (options.backends.empty() && options.plugin.empty()))
    fail("identify probes one kernel. Name it with --plugin LIB.so or --backend NAME");
  if (!options.json.empty()) require_writable(options.json);

  IdentifyOptions how{.check = options.campaign.check, .seed = options.seed};
  how.probes = options.cases.value_or(how.probes);
  for (const auto& subject : open_subjects(all_ops(), options.backends, options.plugin).subjects) {
    if (!subject->info().implements(space.op->name)) continue;
    const Identification found = identify(space, *subject, how);
    print(to_text(found));
    if (!options.json.empty()) write_file(options.json, to_json(found));
    return found.status();
  }
  fail("no subject of {} that can run here implements {}", options.plugin, space.op->name);
}

}  // namespace lastbit::cli
