// replay and shrink: the cases are saved ones.
#include "harness/campaign/replay.h"
#include "cli/reported_campaign.h"
#include "cli/selection.h"
#include "harness/base/text.h"
#include "harness/campaign/case_origin.h"
#include "harness/campaign/stated_layouts.h"
#include "properties/ops.h"

namespace lastbit::cli {
namespace {

void note_other_kernel(const std::string& path, const SavedCase& saved, const Options& options,
                       ReportedCampaign& campaign) {
  const std::string kernel = user_kernel_of(saved.source);
  if (!options.plugin.empty() || kernel.empty()) return;
  if (options.backends.empty())
    fail("{} was found in {}. Or name a --backend, to judge lastbit's own kernels", path, kernel);
  campaign.not_run({"the kernel in which a case was found, as lastbit's own ran instead: " + kernel});
}

SavedCase load_built_in(const std::string& path) {
  SavedCase saved = load_case(all_ops(), path);
  if (saved.test.op().definition) {
    fail("{} is a case of {}, whose reference is in Python. There, use lastbit.replay(path, kernel, op=...)",
         path, saved.test.op().name);
  }
  return saved;
}

}  // namespace

Status replay_command(const Options& options) {
  std::map<std::string, SavedCases> cases_by_op;
  for (const std::string& path : list_cases(options.words)) {
    SavedCase saved = load_built_in(path);
    put_in_place(path, options.campaign.in_place, saved.test);
    const std::string op = saved.test.op().name;
    cases_by_op[op].emplace_back(path, std::move(saved));
  }
  ReportedCampaign campaign(options, {});
  for (const auto& [op, cases] : cases_by_op) {
    for (const auto& [path, saved] : cases) note_other_kernel(path, saved, options, campaign);
  }
  const OpenedSubjects opened = campaign.open();
  for (const auto& [op, cases] : cases_by_op) {
    for (Subject* subject : campaign.subjects_for(find_op(all_ops(), op), opened, cases_by_op.size() == 1)) {
      replay(campaign, cases, *subject);
    }
  }
  return campaign.finish();
}

Status shrink_command(const Options& options) {
  const std::string& path = options.words.front();
  SavedCase saved = load_built_in(path);
  put_in_place(path, options.campaign.in_place, saved.test);
  const Case& test = saved.test;
  Options with_op = options;
  with_op.words.front() = test.op().name;
  with_op.campaign.in_place = test.in_place();
  // The case says which form of its op it is of.
  if (const std::string& name = test.op().extended_by;
      test.op().find(name) && select_one(with_op, "shrink").op != &test.op())
    with_op.words.push_back(name + "=" + test.params.spell(name));
  const Space space = select_one(with_op, "shrink");
  if (space.op != &test.op()) fail("{} was saved without {}, so leave that out", path, test.op().extended_by);
  with_op.campaign.check.is_replay = true;
  ReportedCampaign campaign(with_op, select(with_op).settings);
  const OpenedSubjects opened = campaign.open();
  note_other_kernel(path, saved, options, campaign);
  for (Subject* subject : campaign.subjects_for(test.op(), opened, true)) {
    Space own = subject->info().all_parameters ? space : space.pinned_to(test.params);
    campaign.run({.op = &test.op(),
                  .description = "read from " + path,
                  .kind = Run::Kind::saved,
                  .count = saved.calls,
                  .make = [test](int64_t) { return test; },
                  .shrink_space = [own](const Case&) { return own; },
                  .origin = [&](int64_t) { return path; }},
                 *subject);
  }
  return campaign.finish();
}

}  // namespace lastbit::cli
