#include "fuzz/merge.h"

#include <algorithm>

#include "fuzz/bugs.h"
#include "harness/text.h"

namespace lastbit::fuzz {
namespace {

// One for each op and backend.
std::vector<Run> summed_runs(const Corpus& corpus) {
  std::map<std::pair<std::string, std::string>, std::vector<Run>> by_target;
  for (auto& [name, runs] : corpus.runs()) {
    for (Run& run : runs) by_target[{run.op, run.backend}].push_back(std::move(run));
  }
  std::vector<Run> sums;
  for (const auto& [target, runs] : by_target) {
    Run& sum = sums.emplace_back(sum_by_op(runs).front());
    sum.source = text("fuzzed in {}", counted(std::ssize(runs), "run"));
    sum.notes.clear();
    sum.stopped_early.clear();
  }
  return sums;
}

}  // namespace

void merge(const std::vector<Corpus>& sources, const Corpus& into, Ops ops, Campaign& campaign) {
  for (const Corpus& source : sources) into.absorb(source, ops);

  std::vector<Record> open = into.records(ops);
  std::erase_if(open, [](const Record& record) { return record.fixed || record.known; });
  Bugs bugs;
  for (const Record& record : open) bugs.add(record, !record.merged);
  const std::vector<Finding>& findings = campaign.report().findings = bugs.findings(campaign);

  for (Run& run : summed_runs(into)) {
    const auto concerns_run = [&](const Finding& finding) {
      return finding.op == run.op && std::ranges::count(finding.backends, run.backend) > 0;
    };
    if (run.failed > 0 && std::ranges::none_of(findings, concerns_run)) {
      run.notes.push_back(
          text("left out: {} that failed by bugs which have since been fixed, or marked as known",
               counted(run.failed, "case")));
      run.failed = 0;
    }
    campaign.add_run(std::move(run));
  }
  for (Record& record : open) {
    if (!std::exchange(record.merged, true)) Corpus::store(record);
  }
}

}  // namespace lastbit::fuzz
