// check --large.
#include "cli/reported_campaign.h"
#include "cli/selection.h"
#include "harness/base/text.h"
#include "harness/campaign/large.h"

namespace lastbit::cli {

Status check_large(const Options& options) {
  if (!options.inputs.empty()) fail("--large draws its own cases. Leave out --input");
  if (options.seconds) fail("--large runs a number of cases. Use --cases, not --time");
  const Selection selection = select(options);
  ReportedCampaign campaign(options, selection.settings);
  campaign.not_run(selection.not_run);
  const OpenedSubjects opened = campaign.open();
  const LargeOptions large{options.seed, options.cases.value_or(LargeOptions().cases)};
  for (const Space& space : selection.spaces) {
    for (Subject* subject : campaign.subjects_for(*space.op, opened, selection.ops_were_named))
      run_large(campaign, space_for(space, *subject), *subject, large);
  }
  return campaign.finish();
}

}  // namespace lastbit::cli
