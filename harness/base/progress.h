// A progress bar on standard error, if that is a terminal. It is erased when the work ends.
#pragma once

#include <string>

#include "harness/base/stopwatch.h"

namespace lastbit {

class Progress {
 public:
  explicit Progress(std::string title);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Not thread-safe.
  void show(double fraction, const std::string& detail);

 private:
  std::string title_;
  bool enabled_;
  Stopwatch watch_;
  double last_shown_ = -1;
};

}  // namespace lastbit
