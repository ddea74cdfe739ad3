// Times a subject beside a device copy of as many bytes (docs/evidence/performance.md).
#pragma once

#include "harness/judge/verdict.h"
#include "harness/model/case.h"
#include "harness/worker/plugin_subject.h"

namespace lastbit {

struct Measurement {
  int64_t bytes;  // Each input read once and each output written once.
  double microseconds;
  double copy_microseconds;
  std::optional<Failure> failure;  // If the timed result was wrong.

  double gigabytes_a_second(double time) const { return static_cast<double>(bytes) / time / 1e3; }
  double percent_of_copy() const { return 100 * copy_microseconds / microseconds; }
};

// Throws if the subject has no device that can time graphs, or does not take the call.
Measurement measure(const Params& params, PluginSubject& subject);

}  // namespace lastbit
