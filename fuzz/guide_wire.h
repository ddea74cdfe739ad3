// What the fuzzer and lastbit-guide say to each other. Both are of one build, so it has no version.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lastbit::fuzz::guide_wire {

inline constexpr std::size_t kCounters = 1 << 17;

// Followed by `input_bytes` of input, then `features` numbers below kCounters. With no input it asks for a
// mutation, and the answer is a 32-bit length and as many bytes.
struct Request {
  std::uint32_t input_bytes;
  std::uint32_t features;
};

}  // namespace lastbit::fuzz::guide_wire
