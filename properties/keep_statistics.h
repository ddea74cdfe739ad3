// Counts in a dropout mask whose generator is unknown
// (docs/reference/ops/softmax.md, "An unknown generator").
#pragma once

#include "harness/model/op.h"

namespace lastbit {

enum class Fate : std::uint8_t { unseen, kept, dropped };

// What an output shows of a mask. Which elements are unseen must not depend on the mask.
struct SeenMask {
  Shape shape;
  std::vector<Fate> fates;  // Row-major.
};

// The mask of another call, which must be independent.
struct OtherMask {
  std::string parameter;  // What was changed: "seed".
  SeenMask mask;
};

// First how many elements of all the masks are kept, which is due within 1/256 of `keep`, and how many at its
// edges. Then how often pairs of elements share their fate: within `mask`, and between it and each of the
// others.
std::vector<Statistic> keep_statistics(const std::string& tensor, const SeenMask& mask, double keep,
                                       std::span<const OtherMask> others);

}  // namespace lastbit
