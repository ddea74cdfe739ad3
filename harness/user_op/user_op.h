// A user's own op, as the harness runs it: its definition, with what draws its cases and what judges them.
#pragma once

#include <set>

#include "harness/model/definition.h"
#include "harness/model/preconditions.h"

namespace lastbit {

// How an input is drawn, where any values will not do. At most one of `below`, `total` and `fill` is set.
struct InputRule {
  std::string below = {};  // A formula. The elements are indexes under it.
  bool unique = false;     // In the whole tensor.
  bool sorted = false;     // Along each row.
  std::optional<int64_t> skip = {};
  std::string total = {};  // A formula. Each row rises from 0 to it.
  Fill fill = {};
};

struct UserOp {
  Definition definition;  // Its extents need not be listed.
  std::map<std::string, InputRule> rules = {};
  PerTensor<Values> values = {};
  std::set<std::string> stated_extents = {};  // These are not moved to a multiple of what divides them.
  bool reads_outputs = false;
};

// The caller sets `expect`, and maybe `allowances` and `spoil_unused`. Throws if something is not sound.
Op make_user_op(UserOp user);

}  // namespace lastbit
