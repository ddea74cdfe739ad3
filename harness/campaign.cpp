#include "harness/campaign.h"

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "harness/files.h"
#include "harness/found_in.h"
#include "harness/minimize.h"
#include "harness/parallel.h"
#include "harness/progress.h"
#include "harness/text.h"

namespace lastbit {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kIndexesKept = 200;
constexpr double kElementsAtOnce = 32e6;
constexpr int64_t kElementsWorthSavingWhole = 1 << 20;
// A plugin that puts an address in each message must not cause a thousand shrinks.
constexpr std::size_t kMaxSignatures = 16;

}  // namespace

// The failures of one run that share a signature.
struct Campaign::Sighting {
  int64_t first_index;
  Problem problem;  // Of the first case, with the pattern of all.
  int64_t cases = 1;
  std::vector<int64_t> indexes = {first_index};  // Of the first few.
  std::string unshrunk_path = {};
};

void Campaign::run(const CaseSource& source, Subject& subject) {
  if (options_.fail_fast && !report_.findings.empty()) return;
  Run summary(*source.op, subject.info(), source.description);
  std::map<std::string, Sighting> sightings;
  const Stopwatch watch;
  double usual_seconds = 0;
  {
    Progress progress(text("{} on {}", summary.op, subject.info().name));
    std::mutex mutex;
    int64_t next = 0;
    int64_t done = 0;
    double seconds_lost = 0;

    const auto record = [&](int64_t index, const Case& test, const Verdict& verdict) {
      summary.count(test, verdict);
      if (!verdict.ruined_process) usual_seconds = std::max(usual_seconds, verdict.seconds);
      for (const Problem& problem : verdict.problems) {
        if (sightings.size() == kMaxSignatures && !sightings.contains(problem.signature())) continue;
        const auto [entry, is_new] = sightings.try_emplace(problem.signature(), Sighting{index, problem});
        Sighting& sighting = entry->second;
        if (!is_new) {
          if (++sighting.cases <= kIndexesKept) sighting.indexes.push_back(index);
          Problem later = problem;
          if (index < sighting.first_index) {
            sighting.first_index = index;
            std::swap(sighting.problem, later);
          }
          sighting.problem.pattern += later.pattern;
        } else if (test.shape().elements() <= kElementsWorthSavingWhole) {
          // Saved at once, so that a run which is killed loses nothing.
          sighting.unshrunk_path = save(test, problem, source.origin(index), subject);
        }
      }
      if (options_.fail_fast && !verdict.problems.empty()) summary.stopped_early = "--fail-fast was given";
      ++done;
      const double by_count = source.done_after
                                  ? source.done_after(done)
                                  : static_cast<double>(done) / static_cast<double>(source.count);
      progress.show(source.seconds > 0 ? watch.seconds() / source.seconds : by_count, source.origin(index));
    };

    const int jobs = static_cast<int>(
        std::clamp<double>(kElementsAtOnce / (source.largest_elements + 1), 1, options_.jobs));
    run_on_threads(static_cast<int>(std::min<int64_t>(jobs, source.count)), [&] {
      std::unique_lock lock(mutex);
      while (next < source.count && summary.stopped_early.empty() &&
             (source.seconds <= 0 || next == 0 || watch.seconds() < source.seconds)) {
        const int64_t index = next++;
        lock.unlock();
        try {
          const Stopwatch one_case;
          const Case test = source.make(index);
          const Verdict verdict = check(test, subject, options_.check);
          lock.lock();
          record(index, test, verdict);
          // A hang costs a time-out, and a GPU fault a new context. Some are enough.
          if (verdict.ruined_process) seconds_lost += one_case.seconds();
          if (seconds_lost > 2 * options_.check.timeout_seconds && next < source.count) {
            summary.stopped_early = text("hangs and crashes had taken {:.0f} s", seconds_lost);
          }
        } catch (...) {
          if (!lock.owns_lock()) lock.lock();
          next = source.count;  // Stops the other threads.
          throw;
        }
      }
    });
  }
  summary.seconds = watch.seconds();
  add_run(std::move(summary));

  std::vector<Sighting> in_order;
  in_order.reserve(sightings.size());
  for (auto& [signature, sighting] : sightings) in_order.push_back(std::move(sighting));
  std::ranges::stable_sort(in_order, {}, &Sighting::first_index);
  for (Sighting& sighting : in_order) add_finding(source, subject, std::move(sighting), usual_seconds);
}

void Campaign::add_finding(const CaseSource& source, Subject& subject, Sighting sighting,
                           double usual_seconds) {
  const std::string signature = sighting.problem.signature();
  const std::string backend = subject.info().label();
  const auto drop_unshrunk = [&] {
    std::error_code ignored;
    const bool in_use = std::ranges::count(report_.findings, sighting.unshrunk_path, &Finding::path) > 0;
    if (!in_use) fs::remove(sighting.unshrunk_path, ignored);
  };
  // A bug in shared source shows on each backend, and is one finding.
  for (const auto& [test, place] : shrunk_) {
    Finding& earlier = report_.findings[place];
    if (&test.op() != source.op || earlier.problem.signature() != signature ||
        std::ranges::count(earlier.backends, backend) > 0 ||
        check(test, subject, hasty(options_.check, usual_seconds)).find(signature) == nullptr) {
      continue;
    }
    if (earlier.backends.size() == 1)
      earlier.origin = text("on {}, {}", earlier.backends.front(), earlier.origin);
    earlier.origin += text("; on {}, {}", backend, counted(sighting.cases, "case"));
    earlier.problem.pattern += sighting.problem.pattern;
    earlier.backends.push_back(backend);
    return drop_unshrunk();
  }

  const Progress progress(text("shrinking a finding of {} on {}", source.op->name, subject.info().name));
  Case first = source.make(sighting.first_index);
  std::string origin = text("{} ({}){}", source.origin(sighting.first_index), first.shape().describe(),
                            sighting.cases > 1 ? text(", and {} more", with_commas(sighting.cases - 1)) : "");
  const Space space = source.shrink_space(first);
  auto [smallest, problem, caveat, variants] =
      options_.shrink
          ? minimize(std::move(first), sighting.problem, space, subject, {options_.check, usual_seconds})
          : Minimal{std::move(first), sighting.problem, "; not shrunk"};
  origin += caveat;
  if (source.remarks) {
    const Evidence evidence{source,           subject,        options_.check, space,  sighting.first_index,
                            sighting.indexes, sighting.cases, smallest,       problem};
    for (Fact& remark : source.remarks(evidence)) problem.facts.push_back(std::move(remark));
  }
  const bool is_small = smallest.shape().elements() <= kLargestToShrink;
  const std::string path = is_small ? save(smallest, problem, origin, subject) : "";
  report_.findings.push_back({source.op->name,
                              {backend},
                              std::move(problem),
                              describe_case(smallest),
                              origin,
                              path,
                              is_small ? replay_command(path, subject) : ""});
  if (is_small) shrunk_.emplace_back(std::move(smallest), report_.findings.size() - 1);
  drop_unshrunk();
}

std::string Campaign::save(const Case& test, const Problem& problem, const std::string& origin,
                           const SubjectInfo& info) const {
  std::error_code error;
  fs::create_directories(options_.findings_folder, error);
  if (error) fail("cannot create the folder {} for findings: {}", options_.findings_folder, error.message());
  // Named by its contents, so that finding it again replaces it, and another finding does not.
  const std::uint64_t digest = hash(hash(0, problem.signature()), to_json(SavedCase{test}));
  const fs::path path = fs::path(options_.findings_folder) /
                        text("{}-{}-{:010x}.json", test.op().name, problem.kind_name(), digest >> 24);
  write_file(path, to_json(SavedCase{test, reference_outputs(test), problem.headline,
                                     describe_source(info, options_.python_replay != nullptr, origin)}));
  return path;
}

std::string Campaign::replay_command(const std::string& path, const SubjectInfo& info) const {
  if (options_.python_replay) return options_.python_replay(path);
  const auto as_operand = [](const std::string& file) {
    return shell_quote(file.starts_with('-') ? "./" + file : file);
  };
  std::string command = shell_quote(options_.program) + " replay " + as_operand(path);
  if (!info.plugin.empty()) command += " --plugin " + as_operand(info.plugin);
  if (!info.name.empty()) command += " --backend " + shell_quote(info.name);
  if (options_.check.timeout_seconds != CheckOptions{}.timeout_seconds) {
    command += text(" --timeout {}", options_.check.timeout_seconds);
  }
  return command + (options_.check.exact_allocations ? " --exact-allocations" : "");
}

}  // namespace lastbit
