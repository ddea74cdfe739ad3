// What a run set out to do, which decides what its report must admit.
#pragma once

#include "harness/report.h"

namespace lastbit {

inline constexpr const char* kReplayed = "replayed";  // The source of a run of saved cases.

// Only drawn cases set out to reach every kernel variant.
inline bool has_drawn_cases(const Run& run) {
  return run.source != kReplayed && !run.source.starts_with("read from") && !run.source.starts_with("all ");
}

// Every output element was open. A saved case is exempt, as it may be kept for a crash or a stray write.
inline bool judged_no_element(const Run& run) {
  return run.output_elements > 0 && run.open_elements == run.output_elements && run.source != kReplayed;
}

}  // namespace lastbit
