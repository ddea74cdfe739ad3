// The one check behind the command line, the property tests and the fuzzer.
#pragma once

#include "harness/judge/verdict.h"
#include "harness/model/case.h"
#include "harness/worker/subject.h"

namespace lastbit {

struct CheckOptions {
  double timeout_seconds = 10;  // For one call of a small case. A large case gets more in proportion.
  bool exact_allocations = false;
  // A saved case has no cases before it that would show a kernel's state, so it gets every further call.
  bool is_replay = false;
  int64_t repeat = 0;  // Each repeat of a case makes other random choices.
  // Sees the outputs of the first call, right or wrong.
  std::function<void(const Tensors&)> observe = {};
  bool other_choice = false;  // Wherever a compiled kernel leaves one open.
  // If set, the outputs must have the bits that this gives, whatever the reference says.
  Subject* baseline = nullptr;
};

// Runs the case under each poison, confirms that guards and inputs are intact, and judges the outputs.
Verdict check(const Case& test, Subject& subject, const CheckOptions& options = {});

// The subject's outputs, unjudged. Throws if it gives none.
Tensors compute(const Case& test, Subject& subject, const CheckOptions& options = {});

// The reference's outputs. One that the call leaves alone keeps its input, or is zero.
Tensors reference_outputs(const Case& test);

}  // namespace lastbit
