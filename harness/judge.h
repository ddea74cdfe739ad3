// Holds outputs to what the op's description expects.
#pragma once

#include "harness/arena.h"
#include "harness/verdict.h"

namespace lastbit {

// The outputs of one call, and what they held before it.
struct Returned {
  const Tensors* outputs;
  Poison poison;
};

std::optional<Problem> judge_output(const Case& test, const TensorSpec& spec, const Expected& expected,
                                    Returned returned, std::optional<Returned> other = std::nullopt);

// Describes the worst element of the first wrong output, scales first. `other` is the same case under the
// other poison, if it ran: an element that kept its poison both times was never written.
std::optional<Problem> judge(const Case& test, const Want& want, Returned returned,
                             std::optional<Returned> other = std::nullopt);

}  // namespace lastbit
