// Weighs the best guess against its rivals, one convention at a time, and finds the witnesses.
#pragma once

#include "harness/identify.h"
#include "harness/identify_guess.h"

namespace lastbit {

struct Inquiry {
  const Guesser& guesser;
  const std::vector<Probe>& probes;  // All answered.
  const Space& space;                // Witnesses stay inside it.
  Subject& subject;
  const CheckOptions& options;
};

// `strict` with `otherwise` on each trait that has one.
Guess loosened(const Guesser& guesser, Guess strict);

// `strict`, with `otherwise` only on the traits where the probes call for it.
Guess settle(const Inquiry& inquiry, const Guess& strict);

Reading read_trait(const Inquiry& inquiry, std::size_t trait, const Guess& settled, const Guess& strict);

// A small case like `probe`, which the guess does not explain either.
Witness unexplained_witness(const Inquiry& inquiry, const Guess& guess, const Probe& probe);

}  // namespace lastbit
