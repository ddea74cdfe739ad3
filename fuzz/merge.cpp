#include "fuzz/merge.h"

#include <algorithm>

#include "fuzz/corpus_entries.h"
#include "fuzz/findings.h"
#include "fuzz/joined_report.h"
#include "harness/base/text.h"

namespace lastbit::fuzz {
namespace {

// The totals cover all nights. Warnings cover only the latest, or one bad night would mark every later
// report, and one good night would hide every later gap.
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

// One op on one backend, in one invocation.
struct Part {
  const RunLog* log;
  const Run* run;
};

// Whether the shard has been run again since, or has tried to and could not start.
bool is_superseded(const Part& part, const std::vector<const RunLog*>& logs) {
  return std::ranges::any_of(logs, [&](const RunLog* later) {
    const auto is_same = [&](const Run& run) {
      return run.op == part.run->op && run.backend == part.run->backend;
    };
    return later->started > part.log->started &&
           (later->shard == part.log->shard || later->shards != part.log->shards) &&
           (later->runs.empty() || std::ranges::any_of(later->runs, is_same));
  });
}

bool has_cases(const Run& run) { return run.passed + run.failed + run.known_failures + run.refused() > 0; }

// For a run of which no finding is open: its failures may have been marked since, and count as excused.
Run with_failures_excused(Run run) {
  run.known_failures += std::exchange(run.failed, 0);
  return run;
}

bool judged_too_little(const Run& run) { return with_failures_excused(run).status() == Status::not_run; }

// All the runs of one op on one backend.
class History {
 public:
  History(std::vector<Part> parts, const std::vector<const RunLog*>& night)
      : parts_(std::move(parts)), night_(night) {}

  // Nothing if no run judged enough.
  std::optional<Run> totals(bool has_open_finding) const {
    std::vector<Run> runs;
    int64_t left_out = 0;
    for (const auto& [log, run] : parts_) {
      if (!has_open_finding) left_out += run->failed;
      if (has_open_finding || !judged_too_little(*run)) runs.push_back(*run);
    }
    if (runs.empty()) return std::nullopt;
    Run sum = sum_by_op(runs).front();
    sum.source = text("fuzzed in {}", counted(std::ssize(runs), "run"));
    tell_latest_night(sum);
    if (left_out > 0) {
      sum.failed = 0;
      sum.notes.push_back(
          text("left out: {} that failed by bugs which have since been fixed, or marked as known",
               counted(left_out, "case")));
    }
    return sum;
  }

  // For when no finding is open. Earlier passes say nothing of today's kernel, so the verdict is that of each
  // shard's latest run that no merge has reported. Nothing if there is none.
  std::optional<Run> verdict(const std::vector<const RunLog*>& all_logs) const {
    std::vector<const Run*> latest;
    for (const Part& part : parts_) {
      if (!part.log->merged && !is_superseded(part, all_logs) &&
          (is_tonight(part) || !judged_too_little(*part.run)))
        latest.push_back(part.run);
    }
    if (latest.empty()) return std::nullopt;
    // A shard that was killed before its first case is as one that did not report.
    const bool any_ran = std::ranges::any_of(latest, [](const Run* run) { return has_cases(*run); });
    for (const Run* run : latest) {
      if (judged_too_little(*run) && (!any_ran || has_cases(*run))) return with_failures_excused(*run);
    }
    return totals(false);
  }

 private:
  bool is_tonight(const Part& part) const { return std::ranges::count(night_, part.log) > 0; }

  void tell_latest_night(Run& sum) const {
    sum.notes.clear();
    sum.caveats.clear();
    sum.lacks_a_main_part = false;
    std::vector<std::string> stops;
    for (const RunLog* tonight : night_) {
      for (const auto& [log, run] : parts_) {
        if (log != tonight) continue;
        sum.caveats.insert(run->caveats.begin(), run->caveats.end());
        sum.lacks_a_main_part |= run->lacks_a_main_part;
        for (const std::string& note : run->notes) add_once(sum.notes, in_shard(*log, note));
        if (!run->stopped_early.empty()) add_once(stops, in_shard(*log, run->stopped_early));
      }
    }
    sum.stopped_early = join(stops, "; ");
  }

  std::vector<Part> parts_;
  const std::vector<const RunLog*>& night_;
};

void add_runs(const std::map<std::string, RunLog>& logs, Campaign& campaign) {
  Report& report = campaign.report();
  const std::vector<const RunLog*> night = last_night(logs);
  std::vector<const RunLog*> all_logs;
  std::map<std::pair<std::string, std::string>, std::vector<Part>> by_target;
  for (const auto& [name, log] : logs) {
    all_logs.push_back(&log);
    for (const Run& run : log.runs) by_target[{run.op, run.backend}].push_back({&log, &run});
  }
  const bool is_all_merged = std::ranges::all_of(all_logs, &RunLog::merged);
  report.not_run =
      is_all_merged ? std::vector<std::string>{"anything since the last merge"} : not_run_in(night);
  std::vector<Run> earlier;
  for (const auto& [target, parts] : by_target) {
    const Run& first = *parts.front().run;
    const bool has_open_finding = std::ranges::any_of(
        report.findings, [&](const Finding& finding) { return finding.was_seen_in(first); });
    const History history(parts, night);
    if (std::optional<Run> run = has_open_finding ? history.totals(true) : history.verdict(all_logs)) {
      campaign.add_run(std::move(*run));
    } else if (std::optional<Run> totals = history.totals(false)) {
      totals->source += ", all before the latest";
      earlier.push_back(std::move(*totals));
    }
  }
  // They count in the totals, but make no pass on their own.
  if (is_all_merged || report.runs.empty()) return;
  for (Run& run : earlier) campaign.add_run(std::move(run));
}

// Without the functions inside it. Returns whether it has anything that no merge has reported.
bool report_on(const Corpus& into, Ops ops, Campaign& campaign) {
  // Before the findings, since a shard may still be running, and saves a finding before its log counts it.
  const std::map<std::string, RunLog> logs = into.logs();
  std::vector<Record> open = load_records(into.findings_folder(), ops);
  std::erase_if(open, [](const Record& record) { return record.unmarked_subjects().empty(); });
  CorpusEntries bugs;
  for (const Record& record : open) bugs.add({record, !record.merged});
  campaign.report().findings = bugs.findings(campaign);
  add_runs(logs, campaign);

  for (Record& record : open) {
    if (!std::exchange(record.merged, true)) store(record);
  }
  for (const auto& [name, log] : logs) {
    if (!log.merged) into.note_merged(name, log);
  }
  return std::ranges::any_of(logs, [](const auto& entry) { return !entry.second.merged; });
}

}  // namespace

void merge(const std::vector<Corpus>& sources, const Corpus& into, Ops ops, Campaign& campaign) {
  for (const Corpus& source : sources) into.absorb(source, ops);
  const auto functions = into.functions();
  const bool has_own_runs = !into.logs().empty();
  Report& report = campaign.report();
  const bool has_news = report_on(into, ops, campaign);
  if (functions.empty()) return;
  if (!has_own_runs) report.not_run.clear();

  Report joined;
  if (has_news && report.runs.empty()) add_part(joined, {}, "");
  for (const auto& [name, entry] : functions) {
    const auto& [corpus, function] = entry;
    const std::string& place = function.test.empty() ? name : function.test;
    Campaign own({.python_replay = python_replay_with(function.replay_arguments)});
    // A test that has been removed must not fail every later night, unless it has left a finding.
    if (report_on(corpus, ops, own) || !own.report().findings.empty()) {
      add_part(joined, std::move(own.report()), place);
    } else {
      joined.not_run.push_back(
          text("{}, since the last merge. If it is gone, delete {}", place, corpus.folder()));
    }
  }
  for (Run& run : joined.runs) campaign.add_run(std::move(run));
  report.findings.insert(report.findings.end(), joined.findings.begin(), joined.findings.end());
  report.not_run.insert(report.not_run.end(), joined.not_run.begin(), joined.not_run.end());
}

}  // namespace lastbit::fuzz
