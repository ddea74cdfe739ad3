// `identify` with no kernel to ask: the parts of a dump serve as probes.
#include <algorithm>

#include "harness/base/text.h"
#include "harness/dump/dump.h"
#include "harness/dump/dump_parts.h"
#include "harness/identify/identify_reading.h"

namespace lastbit {
namespace {

// A search computes the reference hundreds of times. So it runs on a few parts, and again with some that its
// result does not explain.
Guess guess_from(const Guesser& guesser, Guess guess, const std::vector<Observation>& parts) {
  constexpr int kRounds = 8;
  constexpr std::size_t kPartsARound = 8;
  std::vector<Observation> sample;
  std::vector<bool> taken(parts.size());
  const auto add = [&](const std::function<bool(const Observation&)>& wanted) {
    const std::size_t before = sample.size();
    for (std::size_t i = 0; i < parts.size() && sample.size() < before + kPartsARound; ++i) {
      if (taken[i] || !wanted(parts[i])) continue;
      taken[i] = true;
      sample.push_back(parts[i]);
    }
    return sample.size() > before;
  };
  const auto refutes = [&](const Guess& tried) {
    return [&guesser, tried](const Observation& part) { return !guesser.explains(tried, part); };
  };
  for (int round = 0; round < kRounds && (add(refutes(loosened(guesser, guess))) || add(refutes(guess)));
       ++round)
    guess = best_guess(guesser, guess, sample);
  return guess;
}

}  // namespace

Identification identify(const Dump& dump, const IdentifyOptions& options) {
  const Observation& whole = dump.recorded;
  const Params& call = whole.test.params;
  if (whole.test.shape().elements() == 0) fail("{} is empty, so it tells nothing", dump.label);
  const Guesser guesser(call);
  const Guess first = first_guess(call.op(), guesser);
  const std::vector<Observation> parts = parts_of(whole, options.probes);
  const Inquiry inquiry{guesser, parts, [](const Observation& probe, const Inquiry::Shows& shows) {
                          return cut(probe, shows).value_or(probe);
                        }};
  Identification found = conclude(inquiry, guess_from(guesser, first, parts), call, call);
  found.backend = "a dump";
  found.is_of_dump = true;
  return found;
}

}  // namespace lastbit
