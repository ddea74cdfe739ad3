// Tells a failure that is only another convention from a bug.
#pragma once

#include "harness/campaign/case_source.h"
#include "harness/identify/identify_guess.h"

namespace lastbit {

// Whether other conventions could be behind such a failure.
bool may_be_convention(const Failure& failure);

// What became of a guess, when all the evidence was held to it.
struct Retrial {
  bool holds = false;
  std::optional<Observation> counterexample =
      {};  // A small one, unless what is wrong is no matter of convention.
};

// The settings, such as "rule=floor", of a guess that explains `failing` and holds in `retry`. Else empty.
std::string other_conventions(const Guesser& guesser, Observation failing,
                              const std::function<Retrial(const Guess&)>& retry);

// Adds a remark to the findings of a run whose every case passes under other conventions.
CaseSource with_convention_remarks(CaseSource source);

}  // namespace lastbit
