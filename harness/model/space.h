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
  // `settings` are NAME=VALUES words. They may name a preset, or tie an extent to another: NAME=OTHER.
  explicit Space(const Op& of, const std::vector<std::string>& settings = {});

  const Op* op;                             // `of`, or its extended form if the settings ask for that.
  std::vector<ValueSet> constraints;        // By parameter.
  std::map<std::size_t, std::size_t> ties;  // From an extent to the one that it equals, which is not tied.
  // A condition of the user's own, and some cheap calls that meet it, cheapest first. `require` sets both.
  std::function<bool(const Params&)> where;
  std::vector<Params> examples;
  const Preset* preset = nullptr;
  PerTensor<Values> values;
  PerTensor<Layouts> layouts;
  InPlace in_place;
  // Somebody else's kernel keeps the defaults of the parameters that were not given. Ours takes any value,
  // as does any kernel of a user's own op.
  bool user_kernel = false;
  // Without this, what an op gained after its first release is used only where it is given.
  bool takes_additions = true;

  // Throws if no call is found that meets the condition.
  void require(std::function<bool(const Params&)> condition);

  // Whether the parameter may have any value.
  bool is_free(std::size_t index) const;
  // How many of its choices a free parameter may have, and how many parameters count.
  int64_t choice_count(std::size_t index) const;
  int64_t param_count() const;
  // What the parameter is when it is neither given nor drawn.
  Value default_at(const Params& params, std::size_t index) const;
  // Moves the extents down to their multiples, and then follows the ties and the op's `fit`.
  Params fitted(Params params) const;
  // Why these values break a rule of the op or what was given, or empty.
  std::string obstacle(const Params& params) const;
  // Moves each parameter to a value that the space allows. Nothing if the result has an obstacle.
  std::optional<Params> clamp(Params params) const;
  bool allows(const Params& params) const { return clamp(params) == params; }
  // Allowed values in which this extent is `least`, or not much more. Other extents follow if they must.
  std::optional<Params> resized(const Params& from, std::size_t extent, Value least) const;

  // This space, with every parameter but the extents fixed as in `params`.
  Space pinned_to(const Params& params) const;

  // Every legal combination of the given values, with defaults for the rest. Throws if there is none.
  std::vector<Params> combinations() const;
  // One legal set of values, as near the defaults as can be. Throws if there is none.
  Params simplest() const;
};

// A few cheap calls that the space allows, cheapest first, from a bounded search. It may find none.
std::vector<Params> search_for_calls(const Space& space);

// The op, in the form that these NAME=VALUES words ask for.
const Op& op_for_settings(const Op& op, const std::vector<std::string>& settings);

// Throws if a setting that somebody typed holds a likely size with thousands separators, as cols=16,384 does.
void refuse_separators(std::string_view setting);

// Splits NAME=VALUES.
std::pair<std::string, std::string> split_setting(std::string_view setting);

}  // namespace lastbit
