#include "harness/minimize.h"

#include <algorithm>

#include "harness/fill.h"
#include "harness/halve.h"
#include "harness/restart.h"
#include "harness/text.h"

namespace lastbit {

CheckOptions hasty(CheckOptions options, double usual_seconds) {
  options.timeout_seconds = std::min(options.timeout_seconds, 0.25 + 4 * usual_seconds);
  return options;
}

void add_known_deviations(const Space& space, const Case& test, Problem& problem) {
  if (space.preset == nullptr || !problem.element) return;
  for (const Deviation& deviation : space.preset->deviations) {
    if (deviation.explains(test.call(), *problem.element)) problem.facts.push_back({"known", deviation.text});
  }
}

Minimal minimize(Case failing, const Problem& problem, const Space& space, Subject& subject,
                 const MinimizeOptions& options) {
  const std::string signature = problem.signature();
  const CheckOptions quick = hasty(options.check, options.usual_seconds);
  const auto still_fails = [&](const Case& test) {
    return !options.must_stop() && check(test, subject, quick).find(signature) != nullptr;
  };
  constexpr int64_t kCheapToShrink = 1 << 19;
  if (failing.stretch.empty())
    failing = halved(std::move(failing), problem, space, kCheapToShrink, still_fails);
  if (failing.shape().elements() > kLargestToShrink) {
    const std::string caveat =
        text("; it is too large to save, and no half of {} fails", failing.shape().describe());
    Problem as_cut = problem;
    if (const Verdict verdict = check(failing, subject, options.check); verdict.find(signature) != nullptr)
      as_cut.facts = verdict.find(signature)->facts;
    return {std::move(failing), as_cut, caveat};
  }
  // A crash or a hang is dear to try for, and easy to read at any size.
  auto [smallest, finished] =
      (problem.element ? shrink_with_restarts : shrink)(failing, space, still_fails, options.seconds);
  if (options.must_stop()) return {std::move(failing), problem, "; shrinking was interrupted"};

  const Verdict confirmation = check(smallest, subject, options.check);
  const Problem* confirmed = confirmation.find(signature);
  if (confirmed == nullptr)
    return {std::move(failing), problem, "; it does not fail every time, and is shown as it was first seen"};
  Minimal minimal{std::move(smallest), *confirmed,
                  finished ? "" : text("; shrinking stopped after {:.0f} s", options.seconds),
                  confirmation.variants};
  minimal.problem.pattern = problem.pattern;
  add_known_deviations(space, minimal.smallest, minimal.problem);
  // Shrinking removes each NaN and Inf that the failure can do without.
  if (finished && space.foreign && !satisfies(minimal.smallest.inputs, Values::finite))
    minimal.problem.facts.push_back(
        {"hint",
         "if the kernel is not meant for NaN and Inf, say so: --values finite, or values=\"finite\""});
  return minimal;
}

}  // namespace lastbit
