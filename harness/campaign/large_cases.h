// The cases of the large tier (docs/reference/checks.md). Each is a drawn case, made large in one way. All
// throw Error if the space has no such case.
#pragma once

#include "harness/model/case.h"
#include "harness/model/space.h"

namespace lastbit {

// Rows so far apart that offsets pass 2^31 or 2^32 bytes or elements. Where the gaps take real memory, one
// tensor passes, and only just.
Case draw_with_huge_pitch(const Space& space, std::uint64_t seed, int64_t index, bool gaps_take_memory);

// A stretched case whose main input has just over 2^bits elements, or for one index in four that many bytes.
// It holds the slices at both ends, around each tensor's 2^bits and 2^(bits - 1), and at a few random places.
Case draw_stretched(const Space& space, std::uint64_t seed, int64_t index, int bits);

// An ordinary case, with enough elements to keep every multiprocessor of a GPU busy.
Case draw_device_filling(const Space& space, std::uint64_t seed, int64_t index);

// Typical values differ from their neighbours and from zero, so one from the wrong place shows. An op that
// draws its inputs together does so here too.
void fill_inputs(Case& test, const PerTensor<Values>& values, Rng& rng);

// Whether the space lets a case be stretched with slices of zero bits.
bool takes_zero_gaps(const Space& space);

// Keeps what is within `edges` of the places, in whole steps, and makes gaps of the rest.
void keep_around(std::vector<int64_t> places, int64_t margin, const Axis& axis, int64_t length, Case& test);

// A size from `least` on that the space allows for this extent with the others as they are, or 0.
int64_t legal_length(const Space& space, Params params, std::size_t extent, int64_t least);

}  // namespace lastbit
