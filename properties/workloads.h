// The calls that models make of each op, and the bytes that they must move, for `bench`.
#pragma once

#include "harness/model/workload.h"

namespace lastbit {

// For the op of this name among all_ops().
const Workload& workload_of(const std::string& op);

}  // namespace lastbit
