// Tests of a dropout mask whose generator is unknown (docs/ops/softmax.md, "An unknown generator").
#pragma once

#include "harness/op.h"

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
  std::string value;
  SeenMask mask;
};

// Independent draws, kept at any one rate within 1/256 of `keep`, get an objection with a chance under 1e-18.
std::optional<Objection> examine_mask(const std::string& tensor, const SeenMask& mask, double keep,
                                      std::span<const OtherMask> others);

}  // namespace lastbit
