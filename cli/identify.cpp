#include "harness/identify/identify.h"

#include "cli/selection.h"
#include "harness/base/files.h"
#include "harness/base/text.h"
#include "harness/campaign/backends.h"
#include "properties/ops.h"

namespace lastbit::cli {
namespace {

Identification identified(const Space& space, const Options& options) {
  IdentifyOptions how{.check = options.campaign.check, .seed = options.seed};
  how.probes = options.cases.value_or(how.probes);
  if (!options.got.empty()) return identify(given_dump(space, options), how);
  if (!options.inputs.empty())
    fail("identify takes --input only as part of a dump. Give its outputs as --got");
  if (options.backends.size() > 1 || (options.backends.empty() && options.plugin.empty())) {
    fail(
        "identify probes one kernel. Name it with --plugin LIB.so or --backend NAME, or give a dump with "
        "--input and --got");
  }
  for (const auto& subject : open_subjects(all_ops(), options.backends, options.plugin).subjects) {
    if (subject->info().implements(space.op->name)) return identify(space, *subject, how);
  }
  fail("no subject of {} that can run here implements {}", options.plugin, space.op->name);
}

}  // namespace

Status identify_command(const Options& options) {
  const Space space = select_one(options, "identify");
  if (!options.json.empty()) require_writable(options.json);
  const Identification found = identified(space, options);
  print(to_text(found));
  if (!options.json.empty()) write_file(options.json, to_json(found));
  return found.status();
}

}  // namespace lastbit::cli
