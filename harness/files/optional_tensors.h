// The tensors that an op has only under some setting, such as a mask, and the settings that add them.
#pragma once

#include <set>

#include "harness/model/space.h"

namespace lastbit {

// A call that differs from another in one parameter that is no extent.
struct Change {
  std::size_t index;
  Params params;

  const Param& param() const { return params.op().params[index]; }
  std::string setting() const { return param().name + "=" + params.spell(param().name); }
};

std::vector<Change> single_changes(const Params& params);

struct PossibleTensor {
  TensorSpec spec;
  std::string setting;  // One that adds it. Empty if the call has it already.
};

// The call's tensors, and then those that one change adds.
std::vector<PossibleTensor> possible_tensors(const Params& params);

// The first value given for each parameter, or its default. They need not go together.
Params first_values(const Space& space);

// Sets parameters that were not given, so that the call has as many of these tensors as it can. Returns the
// settings made.
std::vector<std::string> switch_on(Space& space, const std::set<std::string>& tensors);

// ". It has one with mask=1", or empty if no change adds a tensor of this name and role.
std::string advice_on_switch(const Params& params, const std::string& name, bool (TensorSpec::*role)() const);

// Where an input NAME has a parameter NAME_type that was not given, the input's own format sets it.
void take_input_format(const Space& space, const std::string& name, std::string_view format, Params& params);

}  // namespace lastbit
