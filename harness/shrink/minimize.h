// From a failing case to the smallest one that is confirmed to fail in the same way.
#pragma once

#include "harness/judge/check.h"
#include "harness/model/space.h"

namespace lastbit {

// A case with more elements than this, and no half that fails, is neither shrunk further nor saved.
inline constexpr int64_t kLargestToShrink = 1 << 24;

struct MinimizeOptions {
  CheckOptions check;
  double usual_seconds = 0;  // Of the slowest call that did not hang.
  double seconds = 60;
  std::function<bool()> must_stop = [] { return false; };
  // Keeps shrinking from sliding into a failure that is marked as known.
  std::function<bool(const Case&, const Verdict&)> is_marked = [](const Case&, const Verdict&) {
    return false;
  };
};

struct Minimal {
  Case smallest;
  Failure failure;     // As the smallest case shows it, with the pattern that was given.
  std::string caveat;  // Empty, or "; " and why the case may not be the smallest.
  std::optional<std::set<std::string>> variants = {};  // Those that it launches, if it was confirmed.
};

Minimal minimize(Case failing, const Failure& failure, const Space& space, Subject& subject,
                 const MinimizeOptions& options);

// Adds a line for each of the preset's known deviations that fits the failure.
void add_known_deviations(const Space& space, const Case& test, const Tensors& outputs, Failure& failure);

// With a time-out that is short enough to shrink a hang.
CheckOptions with_short_timeout(CheckOptions options, double usual_seconds);

}  // namespace lastbit
