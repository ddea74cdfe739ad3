// check --input: the cases come from files, and with --got so do the outputs.
#include "cli/reported_campaign.h"
#include "cli/selection.h"
#include "harness/dump.h"
#include "harness/text.h"

namespace lastbit::cli {

Status check_given(const Options& options) {
  if (options.cases || options.seconds)
    fail("--cases and --time are for drawn cases, and --input gives the cases");
  if (options.values != Values::any) fail("--values limits drawn data, and --input gives the data");
  const Space space = select_one(options, "check --input");
  std::vector<std::string> settings = options.words;
  std::erase(settings, space.op->name);
  ReportedCampaign campaign(options, settings);

  if (!options.got.empty()) {
    if (!options.backends.empty() || !options.plugin.empty())
      fail("--got gives the outputs, so no kernel runs. Leave out --backend and --plugin");
    check_dump(load_dump(space, options.inputs, options.got), space, campaign);
    return campaign.finish();
  }
  const GivenFiles files = open_inputs(*space.op, options.inputs, true);
  const OpenedSubjects opened = campaign.open();
  for (Subject* subject : campaign.subjects_for(*space.op, opened, true)) {
    const Space own = space_for(space, *subject);
    GivenCases given = given_cases(own, files);
    campaign.not_run(given.unfit);
    campaign.run(given_source(own, std::move(given.cases)), *subject);
  }
  return campaign.finish();
}

}  // namespace lastbit::cli
