#include "harness/campaign/campaign.h"

#include <algorithm>
#include <mutex>

#include "harness/base/parallel.h"
#include "harness/base/progress.h"
#include "harness/base/text.h"
#include "harness/campaign/pool.h"

namespace lastbit {
namespace {

constexpr int64_t kIndexesKept = 200;
constexpr double kElementsAtOnce = 32e6;
constexpr int64_t kElementsWorthSavingWhole = 1 << 20;
// A plugin that puts an address in each message must not cause a thousand shrinks.
constexpr std::size_t kMaxSignatures = 16;

class Sightings {
 public:
  // Returns the sighting, if this failure starts one.
  Sighting* add(Sighting seen) {
    const Failure& failure = seen.failure;
    const auto known = std::ranges::find(all_, failure.signature(),
                                         [](const Sighting& one) { return one.failure.signature(); });
    if (known != all_.end()) {
      if (++known->cases <= kIndexesKept) known->indexes.push_back(seen.index);
      if (std::tie(failure.specials, seen.index) < std::tie(known->failure.specials, known->index)) {
        known->index = seen.index;
        std::swap(known->failure, seen.failure);
        std::swap(known->unmarked, seen.unmarked);
      }
      known->failure.pattern += seen.failure.pattern;
      return nullptr;
    }
    const auto has_its_headline = [&](const Sighting& one) {
      return one.failure.headline == failure.headline;
    };
    if (all_.size() < kMaxSignatures || std::ranges::none_of(all_, has_its_headline))
      return &all_.emplace_back(std::move(seen));
    ++left_out_[failure.headline];
    return nullptr;
  }

  void note_left_out(Run& run) const {
    for (const auto& [headline, cases] : left_out_) {
      run.notes.push_back(text("not shown, since there are {} kinds of failure already: {} in which {}",
                               kMaxSignatures, counted(cases, "more case"), headline));
    }
  }

  std::vector<Sighting> in_order() && {
    std::ranges::stable_sort(all_, {},
                             [](const Sighting& one) { return std::tie(one.failure.specials, one.index); });
    return std::move(all_);
  }

 private:
  std::vector<Sighting> all_;
  std::map<std::string, int64_t> left_out_;
};

double seconds_stalled(const Verdict& verdict) {
  std::chrono::duration<double> total{};
  for (const Stall& stall : verdict.stalls) total += stall.ended - stall.began;
  return total.count();
}

}  // namespace

std::function<std::string(const std::string&)> python_replay_with(const std::string& arguments) {
  return [arguments](const std::string& path) {
    std::string literal;
    for (const char c : path) literal += c == '\\' || c == '\'' ? std::string{'\\', c} : std::string{c};
    return arguments.empty() ? "" : text("lastbit.replay('{}', {})", literal, arguments);
  };
}

void Campaign::run(CaseSource source, Subject& subject, Marks* marks) {
  if (options_.fail_fast && !report_.findings.empty()) return;
  source.make = [this, make = std::move(source.make)](int64_t index) {
    Case test = make(index);
    if (test.config == Config{}) test.config = options_.rotation.at(index);
    return test;
  };
  Run summary(*source.op, subject.info(), source.description, source.kind);
  Pool pool;
  Sightings sightings;
  const Stopwatch watch;
  double usual_seconds = 0;
  {
    Progress progress(text("{} on {}", summary.op, subject.info().name));
    std::mutex mutex;
    int64_t next = 0;
    int64_t done = 0;
    double seconds_lost = 0;

    const auto record = [&](int64_t index, const Case& test, Verdict& verdict, bool is_changed) {
      summary.count(test, verdict);
      if (!verdict.ruined_process && test.zero_gaps.empty())
        usual_seconds = std::max(usual_seconds, verdict.seconds);
      for (const Failure& failure : verdict.failures) {
        Sighting* first = sightings.add({index, failure, is_changed ? std::optional(test) : std::nullopt});
        if (first == nullptr || cost_of(test.params) > kElementsWorthSavingWhole) continue;
        // Saved at once, so that a run which is killed loses nothing.
        const Saved saved = save(test, failure, source.origin(index), subject.info());
        if (saved.is_new) first->unshrunk_path = saved.path;
      }
      if (options_.fail_fast && !verdict.failures.empty()) summary.stopped_early = "--fail-fast was given";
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
          Case test = source.make(index);
          Verdict verdict = check(test, subject, options_.check);
          const bool may_be_marked = marks != nullptr && !verdict.failures.empty();
          const bool is_known = may_be_marked && marks->excuse(test, verdict);
          lock.lock();
          pool.add(test, verdict);
          if (is_known && verdict.failures.empty()) {
            ++summary.known_failures;
          } else {
            record(index, test, verdict, may_be_marked);
          }
          ++done;
          const double by_count = source.done_after
                                      ? source.done_after(done)
                                      : static_cast<double>(done) / static_cast<double>(source.count);
          progress.show(source.seconds > 0 ? watch.seconds() / source.seconds : by_count,
                        source.origin(index));
          // A hang costs a time-out, and a GPU fault a new context. Some are enough.
          seconds_lost += verdict.ruined_process ? one_case.seconds() : seconds_stalled(verdict);
          if (seconds_lost > 2 * options_.check.timeout_seconds && next < source.count &&
              summary.failed + summary.known_failures > 0) {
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
  pool.conclude(summary);
  if (source.conclude) source.conclude(summary);
  sightings.note_left_out(summary);
  add_run(std::move(summary));
  add_findings({source, subject, marks, usual_seconds}, std::move(sightings).in_order());
}

}  // namespace lastbit
