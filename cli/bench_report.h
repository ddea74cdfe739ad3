// What `bench` prints and saves.
#pragma once

#include "cli/commands.h"
#include "harness/campaign/bench.h"

namespace lastbit::cli {

// One call, with the reason if it has no time.
std::string describe_measurement(const Measurement& row, const Options& options);

// Of one subject: its slowest calls, what they have in common, and the distribution.
std::string describe_drawn(const std::vector<Measurement>& rows, const Timer& timer, const Options& options);

std::string bench_json(const std::vector<Measurement>& rows, const Timer& main, const Options& options);

}  // namespace lastbit::cli
