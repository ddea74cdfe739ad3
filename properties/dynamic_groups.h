// The parts of dynamic_quantize's description that its presets and its laws use too.
#pragma once

#include "harness/model/op.h"
#include "reference/dynamic_budget.h"

namespace lastbit {

ref::DynamicRecipe dynamic_recipe(const Params& params);

// Rows and columns of x, ends excluded.
struct GroupBounds {
  int64_t top;
  int64_t bottom;
  int64_t left;
  int64_t right;
};

// How x falls into groups.
struct DynamicGroups {
  explicit DynamicGroups(const Params& params);

  GroupBounds bounds(int64_t down, int64_t across) const;
  GroupBounds bounds(const Element& output) const;  // Of the group that a code or a scale belongs to.

  Shape x;
  int64_t rows;  // Of a whole group: at least 1.
  int64_t cols;
  Shape scales;
};

// v, and the largest magnitudes of its groups.
class DynamicValues {
 public:
  explicit DynamicValues(const Call& call);

  ref::Flushable at(int64_t line, int64_t col) const {
    return ref::flushable_value(x_.value(line, col), smooth_ == nullptr ? 1 : smooth_->value(0, col));
  }
  ref::Flushable amax(const GroupBounds& group) const;

 private:
  const Tensor& x_;
  const Tensor* smooth_;
  ref::Nonfinite nonfinite_;
};

// Groups whose largest magnitude, in any position, is on or beside an edge of the recipe, and whose other
// elements are on rounding edges as they are after scaling.
Fill scaled_rounding_edges(const Params& params);

std::vector<Preset> dynamic_quantize_presets();

}  // namespace lastbit
