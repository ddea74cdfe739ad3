// The cases that a run may use: what the user gave as NAME=VALUES, and the kernel's preconditions.
// Drawing and shrinking both stay inside it.
#pragma once

#include "harness/model/preconditions.h"

namespace lastbit {

// A value, a list, a range or a list of ranges: "32", "e4m3,e5m2", "32..4096:32".
class ValueSet {
 public:
  ValueSet() = default;  // Nothing was given.
  explicit ValueSet(Value only) : ranges_{{only, 1, 1}} {}
  ValueSet(const Param& param, std::string_view words);

  bool empty() const { return ranges_.empty(); }
  int64_t size() const;
  Value operator[](int64_t position) const;
  bool contains(Value value) const { return !empty() && at_or_below(value) == value; }
  // The largest member that is at most `value`, or else the smallest member.
  Value at_or_below(Value value) const;
  std::optional<Value> at_or_above(Value value) const;

 private:
  struct Range {
    Value first;
    Value step;
    int64_t count;
  };
  std::vector<Range> ranges_;
};

struct Space {
  // `settings` are NAME=VALUES words, and may name a preset.
  explicit Space(const Op& of, const std::vector<std::string>& settings = {});

  const Op* op;
  std::vector<ValueSet> constraints;  // By parameter.
  const Preset* preset = nullptr;
  PerTensor<Values> values;
  PerTensor<Layouts> layouts;
  InPlace in_place;
  // Somebody else's kernel keeps the defaults of the parameters that were not given. Ours takes any value.
  bool user_kernel = false;

  // Whether the parameter may have any value.
  bool is_free(std::size_t index) const;
  // What the parameter is when it is neither given nor drawn.
  Value default_at(const Params& params, std::size_t index) const;
  // Moves each parameter to a value that the space allows. Nothing if the result has a conflict.
  std::optional<Params> clamp(Params params) const;

  // This space, with every parameter but the extents fixed as in `params`.
  Space pinned_to(const Params& params) const;

  // Every legal combination of the given values, with defaults for the rest. Throws if there is none.
  std::vector<Params> combinations() const;
  // One legal set of values, as near the defaults as can be. Throws if there is none.
  Params simplest() const;
};

// Throws if a setting that somebody typed holds a likely size with thousands separators, as cols=16,384 does.
void refuse_separators(std::string_view setting);

// Splits NAME=VALUES.
std::pair<std::string, std::string> split_setting(std::string_view setting);

}  // namespace lastbit
