#include "harness/minimize.h"

#include <algorithm>

#include "harness/shrink.h"
#include "harness/text.h"

namespace lastbit {

CheckOptions hasty(CheckOptions options, double usual_seconds) {
  options.timeout_seconds = std::min(options.timeout_seconds, 0.25 + 4 * usual_seconds);
  return options;
}

Minimal minimize(Case failing, const Problem& problem, const Space& space, Subject& subject,
                 const MinimizeOptions& options) {
  const std::string signature = problem.signature();
  const CheckOptions quick = hasty(options.check, options.usual_seconds);
  const auto still_fails = [&](const Case& test) {
    return !options.must_stop() && check(test, subject, quick).find(signature) != nullptr;
  };
  auto [smallest, finished] = shrink(failing, space, still_fails, options.seconds);
  if (options.must_stop()) return {std::move(failing), problem, "; shrinking was interrupted"};

  const Verdict confirmation = check(smallest, subject, options.check);
  const Problem* confirmed = confirmation.find(signature);
  if (confirmed == nullptr)
    return {std::move(failing), problem, "; it does not fail every time, and is shown as it was first seen"};
  Minimal minimal{std::move(smallest), *confirmed,
                  finished ? "" : text("; shrinking stopped after {:.0f} s", options.seconds)};
  minimal.problem.pattern = problem.pattern;
  if (space.preset != nullptr && confirmed->element) {
    for (const Deviation& deviation : space.preset->deviations) {
      if (deviation.explains(minimal.smallest.call(), *confirmed->element))
        minimal.problem.facts.push_back({"known", deviation.text});
    }
  }
  return minimal;
}

}  // namespace lastbit
