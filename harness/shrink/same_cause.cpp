#include "harness/shrink/same_cause.h"

#include <algorithm>

namespace lastbit {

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
  // A bug of shape or layout spoils results in many ways, which all shrink to one call. A single element says
  // nothing, as every bug of values shrinks to that.
  const auto specs = one.test.specs();
  return one.test.params == other.test.params && one.test.shape().elements() > 1 &&
         std::ranges::all_of(specs, [&](const TensorSpec& spec) {
           return one.test.layout(spec.name) == other.test.layout(spec.name);
         });
}

}  // namespace lastbit
