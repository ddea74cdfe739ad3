// What no single case shows: hangs that come and go, random choices that are off by a little, and a kernel
// that refuses all cases of one sort.
#pragma once

#include <unordered_set>

#include "harness/judge/check.h"
#include "harness/report/report.h"

namespace lastbit {

// One for each run of an op on a subject. Not thread-safe.
class Pool {
 public:
  // Call it before the verdict is counted. It adds a failure once the run's evidence is enough for one.
  void add(const Case& test, Verdict& verdict);

  // Adds the caveats that hold for the run so far.
  void conclude(Run& run) const;

 private:
  void add_stalls(Verdict& verdict);
  void add_statistics(Verdict& verdict);
  void add_outline(const Case& test, Verdict& verdict);

  int64_t cases_ = 0;
  int64_t calls_ = 0;
  int64_t stalls_ = 0;  // Those that overlap in time count as one.
  std::chrono::steady_clock::time_point stalled_until_;

  // By the share that is due in the first of them.
  std::map<std::pair<double, double>, std::vector<Statistic>> sums_;
  std::unordered_set<std::uint64_t> sources_;
  std::optional<bool> had_enough_trials_;

  std::shared_ptr<Census> census_ = std::make_shared<Census>();
  std::vector<Outline> refused_;
  std::map<std::string, Value> most_judged_;  // By extent.
  std::map<std::string, Value> most_refused_;
};

// Checks the case until it fails, at most `calls` times. The verdict is that of the last check.
Verdict check_repeatedly(const Case& test, Subject& subject, CheckOptions options, int64_t calls);

}  // namespace lastbit
