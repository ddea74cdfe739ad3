// Tells the author of an honest kernel which narrower arithmetic to admit.
#pragma once

#include "harness/judge/check.h"
#include "harness/model/space.h"

namespace lastbit {

// Cases that an allowance must explain too, or it would only hide a fault's smallest sign.
using OtherCases = std::vector<std::function<Case()>>;

OtherCases some_drawn_cases(const Space& space);

// For the first of the op's allowances under which `passes` holds. It gets the op as that would make it.
void add_allowance_hint(const Op& op, const std::function<bool(const Op& lenient)>& passes,
                        int64_t other_cases, Failure& failure);

// By calling the kernel again.
void add_allowance_hint(const Case& failing, const OtherCases& others, Subject& subject,
                        const CheckOptions& options, Failure& failure);

}  // namespace lastbit
