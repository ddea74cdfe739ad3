// One call of a case on a subject, with its guards checked and its outputs not yet judged.
#pragma once

#include "harness/judge/arena.h"
#include "harness/judge/check.h"

namespace lastbit {

// Adds to `verdict` what the call shows. Nothing if the subject gave no outputs. `earlier` is what an
// attempt of the same case and verdict returned, and saves computing again what the subject leaves out.
std::optional<Tensors> run_once(const Case& test, Subject& subject, const CheckOptions& options,
                                Poison poison, Verdict& verdict, Launch launch = Launch::plain,
                                const Tensors* earlier = nullptr);

// Takes over what further calls, which had a verdict of their own, did to the process.
void add_calls(const Verdict& aside, Verdict& verdict);

double time_limit(const CheckOptions& options, const Invocation& invocation);

// Of a call that failed.
Failure failure_of(const Outcome& outcome);

}  // namespace lastbit
