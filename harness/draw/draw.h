// Turns any string of bytes into a case that aims at the edges. libFuzzer, RapidCheck and --seed differ only
// in where the bytes come from.
#pragma once

#include "harness/model/case.h"
#include "harness/model/space.h"

namespace lastbit {

// More bytes than this are rarely read.
inline constexpr std::size_t kDrawBytes = 384;

// No bytes give the simplest case.
Case draw(const Space& space, std::span<const std::uint8_t> bytes);

// Case `index` of the run that has this seed.
Case draw(const Space& space, std::uint64_t seed, int64_t index);

}  // namespace lastbit
