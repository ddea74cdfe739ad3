#include "harness/shrink/allowance_hint.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/draw/draw.h"

namespace lastbit {

OtherCases some_drawn_cases(const Space& space) {
  constexpr int64_t kCases = 100;
  OtherCases cases;
  for (int64_t i = 0; i < kCases && !space.op->allowances.empty(); ++i)
    cases.emplace_back([&space, i] { return draw(space, hash(0, "allowance"), i); });
  return cases;
}

void add_allowance_hint(const Op& op, const std::function<bool(const Op& lenient)>& passes,
                        int64_t other_cases, Failure& failure) {
  if (failure.kind != Failure::Kind::wrong_value) return;
  for (const Allowance& allowance : op.allowances) {
    Op lenient = op;
    lenient.expect = allowance.expect;
    if (!passes(lenient)) continue;
    return failure.facts.push_back(
        {.label = "allow",
         .text = text("add {} if the kernel is meant to {}\nwith that, {}. Otherwise do not: it would hide a "
                      "real fault of this size",
                      allowance.argument, allowance.help,
                      other_cases > 0 ? text("this case and {} more have no wrong value", other_cases)
                                      : "this case passes"),
         .comes_first = true});
  }
}

void add_allowance_hint(const Case& failing, const OtherCases& others, Subject& subject,
                        const CheckOptions& options, Failure& failure) {
  // Other bits than another kernel's are no matter of ranges.
  if (options.baseline != nullptr) return;
  const auto passes = [&](const Op& lenient) {
    const auto verdict_on = [&](Case test) {
      test.params = Params(lenient, test.params);
      test.config = failing.config;
      return check(test, subject, options);
    };
    return verdict_on(failing).passed() && std::ranges::none_of(others, [&](const auto& make) {
             return std::ranges::count(verdict_on(make()).failures, Failure::Kind::wrong_value,
                                       &Failure::kind) > 0;
           });
  };
  add_allowance_hint(failing.op(), passes, std::ssize(others), failure);
}

}  // namespace lastbit
