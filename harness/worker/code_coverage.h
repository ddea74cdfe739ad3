// The blocks of code that a plugin has run, if it was compiled with -fsanitize-coverage=trace-pc. The worker
// supplies the function that such code calls, so the plugin needs no runtime for it.
#pragma once

#include <cstdint>
#include <vector>

namespace lastbit {

// Addresses differ from process to process, so blocks are numbered by their distance from `landmark`, which
// lies in the plugin.
void start_coverage(const void* landmark);

// Those run since the last call.
std::vector<std::uint32_t> take_coverage();

}  // namespace lastbit
