#include "harness/shrink/minimize.h"

#include <algorithm>

#include "harness/base/stopwatch.h"
#include "harness/base/text.h"
#include "harness/draw/fill.h"
#include "harness/judge/other_data.h"
#include "harness/judge/statistics.h"
#include "harness/model/legal_inputs.h"
#include "harness/shrink/allowance_hint.h"
#include "harness/shrink/bisect.h"
#include "harness/shrink/restart.h"

namespace lastbit {
namespace {

struct Recurrence {
  int64_t checks = 0;
  int64_t failures = 0;
  std::optional<Failure> failure;
  std::set<std::string> variants;
  Tensors outputs;
};

// Checks the case until it has failed several times, since a few failures in a row may be luck.
Recurrence recurrence_of(const Case& test, const std::string& signature, Subject& subject,
                         const MinimizeOptions& options) {
  constexpr int64_t kFailuresWanted = 8;
  constexpr int64_t kMostChecks = 5000;
  constexpr double kSeconds = 3;
  const Stopwatch watch;
  Recurrence seen;
  while (seen.checks == 0 || (seen.failures < kFailuresWanted && seen.checks < kMostChecks &&
                              watch.seconds() < kSeconds && !options.must_stop())) {
    Tensors outputs;
    CheckOptions keeping = options.check;
    keeping.observe = [&](const Tensors& returned) { outputs = returned; };
    const Verdict verdict = check(test, subject, keeping);
    ++seen.checks;
    const Failure* failure = verdict.find(signature);
    if (failure == nullptr || ++seen.failures > 1) continue;
    seen.failure = *failure;
    seen.variants = verdict.variants;
    seen.outputs = std::move(outputs);
  }
  return seen;
}

// The weakest precondition that rules out every failing case. A failure that needs -Inf and no other special
// value is most likely in masking, which no precondition should hide.
const char* precondition_for(const Failure& failure) {
  const auto all = [&](const auto& holds) {
    return holds(failure.specials) && std::ranges::all_of(failure.pattern.specials, holds);
  };
  if (!failure.specials.has_nan && !failure.specials.has_plus_inf) return nullptr;
  if (all([](const Specials& one) { return one.has_nan; })) return "no_nan";
  if (all([](const Specials& one) { return one.has_nan || one.has_plus_inf; })) return "masked";
  return all([](const Specials& one) { return one.has_nan || one.has_inf(); }) ? "finite" : nullptr;
}

Case without_special_values(const Case& from) {
  Case test = from;
  for (auto& [name, input] : test.inputs) restrict_values(input, Values::finite);
  return kept_legal(from, std::move(test));
}

}  // namespace

CheckOptions with_short_timeout(CheckOptions options, double usual_seconds) {
  options.timeout_seconds = std::min(options.timeout_seconds, 0.25 + 4 * usual_seconds);
  return options;
}

void add_known_deviations(const Space& space, const Case& test, const Tensors& outputs, Failure& failure) {
  if (space.preset == nullptr || !failure.element) return;
  for (const Deviation& deviation : space.preset->deviations) {
    if (deviation.explains(test.call(&outputs), *failure.element))
      failure.facts.push_back({"known", deviation.text});
  }
}

Minimal minimize(Case failing, const Failure& failure, const Space& space, Subject& subject,
                 const MinimizeOptions& options) {
  if (failure.calls > 1)
    return {std::move(failing), failure, "; it takes many calls to show, and is not shrunk"};
  if (failure.kind == Failure::Kind::stale) {
    // A result that is wrong with no call before it only happened to equal an earlier one.
    Case other = with_other_data(failing);
    subject.restart();
    const Verdict alone = check(other, subject, options.check);
    const auto wrong = std::ranges::find(alone.failures, Failure::Kind::wrong_value, &Failure::kind);
    if (wrong != alone.failures.end()) return minimize(std::move(other), *wrong, space, subject, options);
  }
  const std::string signature = failure.signature();
  const CheckOptions quick = with_short_timeout(options.check, options.usual_seconds);
  // A step may not add special values, or make the result special: that would turn a bug into a convention.
  Specials specials = failure.specials;
  const auto still_fails = [&](const Case& test) {
    // The space holds the size of the call, of which a stretched case has only a part.
    const Params called = test.zero_gaps.applied_to(test.params);
    if (options.must_stop() || (!test.zero_gaps.empty() && space.clamp(called) != called)) return false;
    const Verdict verdict = check(test, subject, quick);
    const Failure* same = verdict.find(signature);
    if (same == nullptr || !same->specials.is_within(specials) || options.is_marked(test, verdict))
      return false;
    specials = same->specials;
    return true;
  };
  constexpr int64_t kCheapToShrink = 1 << 19;
  if (failing.zero_gaps.empty())
    failing = bisected(std::move(failing), failure, space, kCheapToShrink, still_fails);
  if (cost_of(failing.params) > kLargestToShrink) {
    const std::string caveat =
        text("; it is too large to save, and no half of {} fails", failing.shape().describe());
    Failure as_cut = failure;
    if (const Verdict verdict = check(failing, subject, options.check); verdict.find(signature) != nullptr)
      as_cut.facts = verdict.find(signature)->facts;
    return {std::move(failing), as_cut, caveat};
  }
  // A crash or a hang is dear to try for, and easy to read at any size.
  auto [smallest, finished] =
      (failure.element ? shrink_with_restarts : shrink)(failing, space, still_fails, options.seconds);
  if (options.must_stop()) return {std::move(failing), failure, "; shrinking was interrupted"};

  Recurrence seen = recurrence_of(smallest, signature, subject, options);
  if (!seen.failure) {
    Minimal as_seen{std::move(failing), failure,
                    "; it does not fail every time, and is shown as it was first seen"};
    seen = recurrence_of(as_seen.smallest, signature, subject, options);
    constexpr int64_t kChecksBeforeAFailure = 1000;  // The length of a usual run, if nothing else is known.
    as_seen.failure.calls = calls_to_show(
        seen.failures, seen.failures > 0 ? seen.checks : std::max(seen.checks, kChecksBeforeAFailure));
    return as_seen;
  }
  Minimal minimal{std::move(smallest), *seen.failure,
                  finished ? "" : text("; shrinking stopped after {:.0f} s", options.seconds), seen.variants};
  minimal.failure.pattern = failure.pattern;
  if (seen.failures < seen.checks) {
    minimal.failure.calls = calls_to_show(seen.failures, seen.checks);
    minimal.failure.facts.push_back(
        {"rate", text("{} of {} of this case failed", seen.failures, counted(seen.checks, "check"))});
  }
  add_known_deviations(space, minimal.smallest, seen.outputs, minimal.failure);
  OtherCases others = some_drawn_cases(space);
  others.insert(others.begin(), [&] { return failing; });
  add_allowance_hint(minimal.smallest, others, subject, options.check, minimal.failure);
  // A NaN may be there only to keep the symptom of a fault that any value shows.
  const char* values = finished && space.user_kernel ? precondition_for(minimal.failure) : nullptr;
  if (values != nullptr && check(without_special_values(minimal.smallest), subject, quick).passed()) {
    minimal.failure.facts.push_back(
        {"hint", text("if the kernel is not meant for such values, say so: --values {0}, or values=\"{0}\"",
                      values)});
  }
  return minimal;
}

}  // namespace lastbit
