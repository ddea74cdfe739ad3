// What a failure needs of its case: a NaN, a tail, an odd address. Each is found by taking it away.
#pragma once

#include "harness/model/case.h"
#include "harness/model/space.h"

namespace lastbit {

struct Trigger {
  // The same call without the trigger, and with as much else as can stay. Nothing if the case lacks it.
  std::function<std::optional<Case>(const Case&)> removed_from;
  bool is_in_values = false;
};

// The narrowest triggers without which `failing` passes. None if it fails whatever is taken away.
std::vector<Trigger> find_triggers(const Case& failing, const Space& space,
                                   const std::function<bool(const Case&)>& passes);

}  // namespace lastbit
