// check --input: the cases come from files.
#include "cli/reported_campaign.h"
#include "cli/selection.h"
#include "harness/text.h"

namespace lastbit::cli {

Status check_given(const Options& options) {
  if (options.cases || options.seconds)
    fail("--cases and --time are for drawn cases, and --input gives the cases");
  if (options.values != Values::any) fail("--values limits drawn data, and --input gives the data");
  const Space space = select_one(options, "check --input");
  given_cases(space, options.inputs, true);  // A bad file is reported before any backend starts.
  ReportedCampaign campaign(options, select(options).settings);
  const OpenedSubjects opened = campaign.open();
  for (Subject* subject : campaign.subjects_for(*space.op, opened, true)) {
    const Space own = space_for(space, *subject);
    GivenCases given = given_cases(own, options.inputs, true);
    campaign.not_run(given.unfit);
    campaign.run(given_source(own, std::move(given.cases)), *subject);
  }
  return campaign.finish();
}

}  // namespace lastbit::cli
