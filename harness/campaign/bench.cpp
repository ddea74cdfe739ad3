#include "harness/campaign/bench.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <numeric>

#include "harness/base/parallel.h"
#include "harness/base/stopwatch.h"

namespace lastbit {
namespace {

using Measured = std::vector<const Measurement*>;

Timing time_job(const BenchJob& job, Sample& sample) try {
  Timing timing = job.timer->time(job.call, sample);
  if (timing.outcome.ruins_process()) throw Error(timing.outcome.message);
  return timing;
} catch (const std::runtime_error& error) {
  fail("{} on {}: {}", job.timer->info().label(), job.call.words(), error.what());
}

std::vector<double> percents_of(const Measured& calls) {
  std::vector<double> percents;
  percents.reserve(calls.size());
  for (const Measurement* call : calls) percents.push_back(call->percent_of_copy());
  return percents;
}

double mean_percent(const Measured& calls) {
  const std::vector<double> percents = percents_of(calls);
  return std::accumulate(percents.begin(), percents.end(), 0.0) / static_cast<double>(percents.size());
}

// Takes out the calls of the trait that explains most of the variance. Nothing if no trait makes calls slow.
std::optional<SlowKind> take_slowest_kind(Measured& calls) {
  constexpr double kLeastLoss = 8;  // In points.
  constexpr double kFast = 90;
  std::map<std::string, Measured> by_trait;
  for (const Measurement* call : calls) {
    for (const std::string& trait : call->call.traits()) by_trait[trait].push_back(call);
  }
  const auto count = static_cast<double>(calls.size());
  const double mean = mean_percent(calls);
  std::string best;
  double best_score = 0;
  for (const auto& [trait, with] : by_trait) {
    if (with.size() < 2 || with.size() == calls.size() || Distribution(percents_of(with)).median >= kFast)
      continue;
    const double share = static_cast<double>(with.size()) / count;
    const double loss = (mean - mean_percent(with)) / (1 - share);
    const double score = loss * loss * share * (1 - share);
    if (loss >= kLeastLoss && score > best_score) std::tie(best, best_score) = std::tie(trait, score);
  }
  if (best.empty()) return std::nullopt;
  const Measured& with = by_trait[best];
  const std::set taken(with.begin(), with.end());
  std::erase_if(calls, [&](const Measurement* call) { return taken.contains(call); });
  return SlowKind{best, Distribution(percents_of(with)), Distribution(percents_of(calls))};
}

}  // namespace

void measure(std::span<const BenchJob> jobs, double seconds, const std::function<void(Measurement)>& take) {
  const auto depth = static_cast<std::size_t>(core_count());
  std::deque<std::future<Sample>> filling;
  std::deque<std::future<Measurement>> judging;
  const Stopwatch watch;
  const auto take_oldest = [&] {
    take(judging.front().get());
    judging.pop_front();
  };
  std::exception_ptr error;
  for (std::size_t i = 0; i < jobs.size() && (i == 0 || watch.seconds() < seconds); ++i) {
    try {
      while (filling.size() < std::min(depth, jobs.size() - i)) {
        filling.push_back(
            std::async(std::launch::async, [job = &jobs[i + filling.size()]] { return Sample(job->call); }));
      }
      Sample sample = filling.front().get();
      filling.pop_front();
      Measurement timed{jobs[i], time_job(jobs[i], sample)};
      judging.push_back(
          std::async(std::launch::async, [timed = std::move(timed), sample = std::move(sample)]() mutable {
            if (!timed.is_refused()) timed.failure = Sample(std::move(sample)).judge(timed.outcome.omitted);
            return std::move(timed);
          }));
    } catch (const Error&) {
      error = std::current_exception();  // What was timed before it is not lost.
      break;
    }
    while (
        judging.size() > 4 * depth ||
        (!judging.empty() && judging.front().wait_for(std::chrono::seconds(0)) == std::future_status::ready))
      take_oldest();
  }
  while (!judging.empty()) take_oldest();
  if (error) std::rethrow_exception(error);
}

Distribution::Distribution(std::vector<double> percents) : calls(std::ssize(percents)) {
  std::ranges::sort(percents);
  median = std::midpoint(percents[(calls - 1) / 2], percents[calls / 2]);
  tenth_percentile = percents[calls / 10];
  least = percents.front();
}

std::vector<BenchSummary> summarize(const Measured& measurements) {
  constexpr std::size_t kMostKinds = 4;
  Measured all = measurements;
  std::erase_if(all, [](const Measurement* call) { return !call->has_time(); });
  std::map<std::string, Measured> by_op;
  for (const Measurement* call : all) by_op[call->call.test.op().name].push_back(call);
  std::vector<BenchSummary> summaries;
  for (auto& [op, calls] : by_op) {
    BenchSummary& summary = summaries.emplace_back(BenchSummary{op, Distribution(percents_of(calls))});
    while (summary.slow_kinds.size() < kMostKinds) {
      const std::optional<SlowKind> kind = take_slowest_kind(calls);
      if (!kind) break;
      summary.slow_kinds.push_back(*kind);
    }
  }
  if (!all.empty()) summaries.push_back({"all", Distribution(percents_of(all))});
  return summaries;
}

}  // namespace lastbit
