// Times many calls, and says where the slow ones are.
#pragma once

#include "harness/campaign/bench_timer.h"

namespace lastbit {

struct BenchJob {
  BenchCall call;
  Timer* timer;
};

struct Measurement : BenchJob, Timing {
  std::optional<Failure> failure = {};  // If the result was wrong.

  bool is_refused() const { return outcome.status != Outcome::Status::ok; }
  bool has_time() const { return !is_refused() && !failure; }
};

// The device is used from this thread alone, while others fill the next samples and judge the last.
// `take` gets the measurements in order. No call begins after `seconds`. Throws, naming the call, at a fault.
void measure(std::span<const BenchJob> jobs, double seconds, const std::function<void(Measurement)>& take);

// In percent of a copy's speed.
struct Distribution {
  explicit Distribution(std::vector<double> percents);  // Of at least one call.

  int64_t calls;
  double median;
  double tenth_percentile;
  double least;
};

// A trait that sets slow calls of an op apart.
struct SlowKind {
  std::string trait;
  Distribution with;
  Distribution others;
};

struct BenchSummary {
  std::string op;  // "all" for every op together.
  Distribution distribution;
  std::vector<SlowKind> slow_kinds = {};  // Each among the calls that have none of the earlier traits.
};

// Of those that have a time: one for each op, and then one of all.
std::vector<BenchSummary> summarize(const std::vector<const Measurement*>& measurements);

}  // namespace lastbit
