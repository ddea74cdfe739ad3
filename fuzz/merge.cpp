#include "fuzz/merge.h"

#include <algorithm>

#include "fuzz/bugs.h"
#include "harness/text.h"

namespace lastbit::fuzz {
namespace {

// The totals are of all nights. What was skipped is told of the last alone, or one bad night would mark every
// later report, and one good night would hide every later gap.
std::vector<const RunLog*> last_night(const std::map<std::string, RunLog>& logs) {
  constexpr int64_t kNightMilliseconds = int64_t{12} * 60 * 60 * 1000;
  int64_t newest = 0;
  for (const auto& [name, log] : logs) newest = std::max(newest, log.started);
  std::vector<const RunLog*> night;
  for (const auto& [name, log] : logs) {
    if (log.updated >= newest - kNightMilliseconds) night.push_back(&log);
  }
  std::ranges::stable_sort(night, {}, &RunLog::shard);
  return night;
}

std::string in_shard(const RunLog& log, const std::string& what) {
  return log.shards > 1 ? text("shard {}/{}: {}", log.shard, log.shards, what) : what;
}

void add_once(std::vector<std::string>& lines, const std::string& line) {
  if (std::ranges::count(lines, line) == 0) lines.push_back(line);
}

// Nothing if all of 1 to `shards` reported.
std::string describe_missing(const std::set<int64_t>& reported, int64_t shards) {
  std::vector<std::string> gaps;
  for (int64_t first = 1; first <= shards; ++first) {
    if (reported.contains(first)) continue;
    const auto next = reported.upper_bound(first);
    const int64_t last = next == reported.end() ? shards : *next - 1;
    gaps.push_back(first == last ? text("{}", first) : text("{} to {}", first, last));
    first = last;
  }
  if (gaps.empty()) return "";
  return text("shard{} {} of {}, which did not report", shards - std::ssize(reported) > 1 ? "s" : "",
              join(gaps), shards);
}

std::vector<std::string> not_run_in(const std::vector<const RunLog*>& night) {
  std::map<int64_t, std::set<int64_t>> reported;
  for (const RunLog* log : night) reported[log->shards].insert(log->shard);
  std::vector<std::string> lines;
  for (const auto& [shards, present] : reported) {
    if (const std::string missing = describe_missing(present, shards); !missing.empty())
      lines.push_back(missing);
  }
  for (const RunLog* log : night) {
    for (const std::string& what : log->not_run) {
      const auto skipped_it = [&](const RunLog* other) {
        return std::ranges::count(other->not_run, what) > 0;
      };
      add_once(lines, std::ranges::all_of(night, skipped_it) ? what : in_shard(*log, what));
    }
    for (const Run& run : log->runs) {
      if (run.status() == Status::not_run)
        add_once(lines,
                 in_shard(*log, text("{} on {}, of which too little was judged", run.op, run.backend)));
    }
  }
  return lines;
}

// One for each op and backend.
std::vector<Run> summed_runs(const std::map<std::string, RunLog>& logs,
                             const std::vector<const RunLog*>& night) {
  std::map<std::pair<std::string, std::string>, std::vector<Run>> by_target;
  for (const auto& [name, log] : logs) {
    for (const Run& run : log.runs) by_target[{run.op, run.backend}].push_back(run);
  }
  std::vector<Run> sums;
  for (const auto& [target, runs] : by_target) {
    Run& sum = sums.emplace_back(sum_by_op(runs).front());
    sum.source = text("fuzzed in {}", counted(std::ssize(runs), "run"));
    sum.notes.clear();
    std::vector<std::string> stops;
    for (const RunLog* log : night) {
      for (const Run& run : log->runs) {
        if (run.op != sum.op || run.backend != sum.backend) continue;
        for (const std::string& note : run.notes) add_once(sum.notes, in_shard(*log, note));
        if (!run.stopped_early.empty()) add_once(stops, in_shard(*log, run.stopped_early));
      }
    }
    sum.stopped_early = join(stops, "; ");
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

  const std::map<std::string, RunLog> logs = into.logs();
  const std::vector<const RunLog*> night = last_night(logs);
  campaign.report().not_run = not_run_in(night);
  for (Run& run : summed_runs(logs, night)) {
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
