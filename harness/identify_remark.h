// Tells a failure that is only another convention from a bug.
#pragma once

#include "harness/identify_guess.h"
#include "harness/source.h"

namespace lastbit {

// Whether other conventions could be behind such a problem.
bool may_be_convention(const Problem& problem);

// What became of a guess, when all the evidence was held to it.
struct Retrial {
  bool holds = false;
  std::optional<Probe> counterexample = {};  // A small one, unless what is wrong is no matter of convention.
};

// The settings, such as "rule=floor", of a guess that explains `failing` and holds in `retry`. Else empty.
std::string other_conventions(const Guesser& guesser, Probe failing,
                              const std::function<Retrial(const Guess&)>& retry);

// Adds a remark to the findings of a run whose every case passes under other conventions.
CaseSource with_convention_remarks(CaseSource source);

}  // namespace lastbit
