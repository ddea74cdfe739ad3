#include "harness/shrink/same_cause.h"

#include <algorithm>

#include "harness/draw/in_space.h"
#include "harness/shrink/minimize.h"

namespace lastbit {
namespace {

// Where results are real numbers, any fault that is far off in one case is one code off in another.
bool differ_only_in_degree(const Failure& one, const Failure& other) {
  return one.kind == other.kind && one.tensor == other.tensor && one.specials == other.specials &&
         std::set{one.symptom, other.symptom} == std::set<std::string>{"near", "far"};
}

}  // namespace

std::set<std::string> kernels_of(const std::set<std::string>& variants) {
  std::set<std::string> kernels;
  for (const std::string& variant : variants) kernels.insert(variant.substr(0, variant.find('<')));
  return kernels;
}

std::set<std::size_t> changed_parameters(const Case& test) {
  std::set<std::size_t> changed;
  for (std::size_t i = 0; i < test.op().params.size(); ++i) {
    if (test.op().params[i].kind != Param::Kind::extent && test.params.at(i) != test.params.default_at(i))
      changed.insert(i);
  }
  return changed;
}

bool needs_no_more_than(const Case& one, const Case& other) {
  return std::ranges::includes(changed_parameters(other), changed_parameters(one));
}

bool same_cause(const ShrunkFailure& one, const ShrunkFailure& other) {
  if (&one.test.op() != &other.test.op()) return false;
  if (one.failure.signature() == other.failure.signature()) {
    const bool share_a_kernel = one.kernels.empty() || other.kernels.empty() ||
                                std::ranges::find_first_of(one.kernels, other.kernels) != one.kernels.end();
    return share_a_kernel &&
           (needs_no_more_than(one.test, other.test) || needs_no_more_than(other.test, one.test));
  }
  if (one.test.op().definition && differ_only_in_degree(one.failure, other.failure)) return true;
  // A bug of shape or layout spoils results in many ways, which all shrink to one call. A single element says
  // nothing, as every bug of values shrinks to that.
  const auto specs = one.test.specs();
  return one.test.params == other.test.params && one.test.shape().elements() > 1 &&
         std::ranges::all_of(specs, [&](const TensorSpec& spec) {
           return one.test.layout(spec.name) == other.test.layout(spec.name);
         });
}

bool need_the_same(const ShrunkFailure& one, KnownTriggers& one_needs, const ShrunkFailure& other,
                   KnownTriggers& other_needs, const Space& space,
                   const std::function<bool(const Case&)>& passes) {
  const Failure& a = one.failure;
  const Failure& b = other.failure;
  // A tile of -Inf and a row that +Inf poisons both need an infinity, and only one of them is a convention.
  const bool has_other_specials = a.specials.has_inf() && b.specials.has_inf() && a.specials != b.specials;
  if (!a.element || !b.element || a.calls > 1 || b.calls > 1 || has_other_specials ||
      changed_parameters(one.test) != changed_parameters(other.test) ||
      std::max(cost_of(one.test.params), cost_of(other.test.params)) > kLargestToShrink) {
    return false;
  }
  const auto mend = [&](const std::vector<Trigger>& triggers, const Case& test) {
    return std::ranges::all_of(triggers, [&](const Trigger& trigger) {
      const std::optional<Case> without = trigger.removed_from(test);
      return without && in_space(space, *without) && passes(*without);
    });
  };
  if (!one_needs) one_needs = find_triggers(one.test, space, passes);
  // A fault that needs nothing shows in every case, and so in the other too.
  if (one_needs->empty()) {
    return a.tensor == b.tensor &&
           (one.test.zero_gaps.empty() ? cost_of(one.test.params) <= cost_of(other.test.params)
                                       : !other.test.zero_gaps.empty());
  }
  if (!mend(*one_needs, other.test)) return false;
  if (!other_needs) other_needs = find_triggers(other.test, space, passes);
  return mend(*other_needs, one.test);
}

}  // namespace lastbit
