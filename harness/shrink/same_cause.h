// Whether two failures are one bug (docs/guides/fuzzing.md, "One entry a bug").
#pragma once

#include "harness/judge/verdict.h"
#include "harness/shrink/triggers.h"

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

// By the looks of the two alone.
bool same_cause(const ShrunkFailure& one, const ShrunkFailure& other);

// What a shrunk failure needs. Finding that out calls the subject, so it is done once, and only if asked.
using KnownTriggers = std::optional<std::vector<Trigger>>;

// A fault that spoils values does so by a little in one case and by much in the next. Two such failures have
// one cause if they need the same things: whatever one cannot do without also mends the other when it goes.
bool need_the_same(const ShrunkFailure& one, KnownTriggers& one_needs, const ShrunkFailure& other,
                   KnownTriggers& other_needs, const Space& space,
                   const std::function<bool(const Case&)>& passes);

}  // namespace lastbit
