// Holds outputs to what the op's description expects.
#pragma once

#include "harness/judge/arena.h"
#include "harness/judge/verdict.h"

namespace lastbit {

// The outputs of one call, and what they held before it.
struct Returned {
  const Tensors* outputs;
  Poison poison;
};

std::optional<Failure> judge_output(const Case& test, const TensorSpec& spec, const Expected& expected,
                                    Returned returned, std::optional<Returned> other = std::nullopt);

// The first that the op has raised by Expectations::reject. Its first line is what is broken, and the rest
// where.
std::optional<Failure> judge_objections(const Expectations& want);

// Describes the worst element of the first wrong output, scales first. `other` is the same case under the
// other poison, if it ran: an element that kept its poison both times was never written.
std::optional<Failure> judge(const Case& test, const Expectations& want, Returned returned,
                             std::optional<Returned> other = std::nullopt);

}  // namespace lastbit
