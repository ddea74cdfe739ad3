// The keys of a saved tensor that say where it lies (docs/reference/cases.md).
#pragma once

#include "harness/base/json.h"
#include "harness/model/case.h"

namespace lastbit {

// An object. It has `strides` only if a pitch will not do.
Json layout_to_json(const Layout& layout, const TensorSpec& spec);
Layout layout_from_json(const JsonView& json, const TensorSpec& spec);

// Throws if the layouts that were read contradict one another, or the data.
void require_possible_layouts(const Case& test);

}  // namespace lastbit
