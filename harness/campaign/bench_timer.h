// Times a subject beside a device copy of as many bytes (docs/evidence/performance.md).
#pragma once

#include "harness/campaign/bench_sample.h"
#include "harness/worker/plugin_subject.h"

namespace lastbit {

struct Timing {
  Outcome outcome = {};  // The rest is set only if it is ok.
  int64_t bytes = 0;
  double microseconds = 0;
  double copy_microseconds = 0;

  double gigabytes_a_second(double time) const { return static_cast<double>(bytes) / time / 1e3; }
  double percent_of_copy() const { return 100 * copy_microseconds / microseconds; }
};

class Timer {
 public:
  // `plugin` is the path that the user gave, if any. Throws unless the subject's device can time graphs.
  Timer(const lb_subject& subject, const std::string& plugin);

  const SubjectInfo& info() const { return info_; }

  // Then runs the graph that it timed on the sample, and leaves the outputs in the sample's arena.
  Timing time(const BenchCall& call, Sample& sample);

 private:
  PluginSubject subject_;
  SubjectInfo info_;
  KeptBuffer memory_;
  KeptBuffer scratch_;
  std::vector<std::uint8_t> staging_;
};

}  // namespace lastbit
