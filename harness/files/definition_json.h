// The definition of a user's op, as its saved cases hold it.
#pragma once

#include "harness/base/json.h"
#include "harness/model/definition.h"

namespace lastbit {

Json definition_to_json(const Definition& definition);  // Without its name.
Definition definition_from_json(const std::string& name, const JsonView& json);

}  // namespace lastbit
