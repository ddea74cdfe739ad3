// Whether two failures are one bug (docs/guides/fuzzing.md, "One entry a bug").
#pragma once

#include "harness/judge/verdict.h"
#include "harness/model/case.h"

namespace lastbit {

// The names of the kernels behind these variants, without template arguments.
std::set<std::string> kernels_of(const std::set<std::string>& variants);

// The positions of the parameters, other than extents, that are off their defaults. Shrinking resets every
// parameter that it can, so those left are what the bug needs.
std::set<std::size_t> changed_parameters(const Case& test);

// Whether `other` changes every parameter that `one` does.
bool needs_no_more_than(const Case& one, const Case& other);

struct ShrunkFailure {
  const Case& test;
  const Failure& failure;
  std::set<std::string> kernels = {};  // Empty if the subject does not tell.
};

bool same_cause(const ShrunkFailure& one, const ShrunkFailure& other);

}  // namespace lastbit
