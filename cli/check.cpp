// check and sweep.
#include "cli/reported_campaign.h"
#include "cli/selection.h"
#include "harness/base/text.h"
#include "harness/campaign/backends.h"
#include "harness/campaign/tall_cases.h"
#include "properties/ops.h"

namespace lastbit::cli {

Status check_command(const Options& options) {
  if (options.large) return check_large(options);
  if (!options.inputs.empty()) return check_given(options);
  const Selection selection = select(options);
  ReportedCampaign campaign(options, selection.settings);
  campaign.not_run(selection.not_run);
  const OpenedSubjects opened = campaign.open();

  std::vector<std::pair<Space, Subject*>> plan;
  for (const Space& space : selection.spaces) {
    for (Subject* subject : campaign.subjects_for(*space.op, opened, selection.ops_were_named)) {
      plan.emplace_back(space_for(space, *subject), subject);
      campaign.note_layouts_not_drawn(plan.back().first, *subject);
    }
  }
  constexpr int64_t kDefaultCases = 1000;
  const int64_t count = options.seconds ? INT64_MAX : options.cases.value_or(kDefaultCases);
  for (const auto& [space, subject] : plan) {
    const double share = options.seconds.value_or(0) / static_cast<double>(plan.size());
    CaseSource drawn = drawn_source(space, options.seed, count, share, series_for(subject->info()));
    campaign.run(with_tall_cases(std::move(drawn), space, options.seed, *subject, options.campaign.check),
                 *subject);
  }
  return campaign.finish();
}

Status sweep_command(const Options& options) {
  Options with_op = options;
  const Op& cast = find_op(all_ops(), "cast");
  std::erase(with_op.words, cast.name);
  for (const std::string& word : with_op.words) {
    if (word.find('=') == std::string::npos) fail("sweep takes the op cast only, and not '{}'", word);
    if (const auto index = cast.find(split_setting(word).first);
        index && cast.params[*index].kind == Param::Kind::extent)
      fail("sweep chooses its own extents. Leave out {}", word);
  }
  ReportedCampaign campaign(options, with_op.words);
  with_op.words.push_back(cast.name);
  const Space space = select_one(with_op, "sweep");
  OpenedSubjects opened;
  if (options.backends.empty() && options.plugin.empty()) {
    opened.subjects.push_back(open_gpu_or(all_ops(), "emu"));
    if (opened.subjects.back()->info().device.empty())
      campaign.not_run({"the hardware's conversions: no GPU backend can run here"});
  } else {
    opened = campaign.open();
  }
  for (Subject* subject : campaign.subjects_for(*space.op, opened, true)) {
    for (const Params& params : space.combinations()) campaign.run(sweep_source(params), *subject);
  }
  return campaign.finish();
}

}  // namespace lastbit::cli
