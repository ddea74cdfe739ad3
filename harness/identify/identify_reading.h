// Weighs the best guess against its rivals, one convention at a time, and finds the witnesses.
#pragma once

#include "harness/identify/identify.h"
#include "harness/identify/identify_guess.h"

namespace lastbit {

struct Inquiry {
  using Shows = std::function<bool(const Observation&)>;

  const Guesser& guesser;
  const std::vector<Observation>& probes;  // All answered.
  std::function<Observation(const Observation&, const Shows&)>
      shrunk;  // A smaller probe that shows the same.
};

// As identify(), for an op that has `probing`.
Identification identify_by_probing(Space space, Subject& subject, const IdentifyOptions& options);

// These guesses are strict: they have no `otherwise`. The first throws if the call has no conventions.
Guess first_guess(const Op& op, const Guesser& guesser);
Guess best_guess(const Guesser& guesser, const Guess& start, const std::vector<Observation>& probes);

// All that the probes tell. They were made as `call`, and `plain_call` has only what the user gave.
Identification conclude(const Inquiry& inquiry, const Guess& strict, const Params& call,
                        const Params& plain_call);

// `strict` with `otherwise` on each trait that has one.
Guess loosened(const Guesser& guesser, Guess strict);

// `strict`, with `otherwise` only on the traits where the probes call for it.
Guess settle(const Inquiry& inquiry, const Guess& strict);

Reading read_trait(const Inquiry& inquiry, std::size_t trait, const Guess& settled, const Guess& strict);

// A small case like `probe`, which the guess does not explain either.
Witness unexplained_witness(const Inquiry& inquiry, const Guess& guess, const Observation& probe);

}  // namespace lastbit
