// The cases that a run may use: what the user gave as NAME=VALUES, and the kernel's preconditions.
// Drawing and shrinking both stay inside it.
#pragma once

#include "harness/model/op.h"

namespace lastbit {

// What a kernel's floating-point inputs may hold: a set of conditions, all of which are met.
class Values {
 public:
  static const Values any, no_nan, masked, finite, moderate, positive, pow2;

  constexpr Values() = default;
  static Values parse(std::string_view words);  // "finite,positive". Throws, naming the legal words.
  std::string spell() const;                    // In the fewest words.

  constexpr Values operator&(Values other) const { return Values(banned_ | other.banned_); }
  constexpr bool implies(Values other) const { return (*this & other) == *this; }
  constexpr bool operator==(const Values&) const = default;

 private:
  static constexpr unsigned kNan = 1, kPlusInf = 2, kMinusInf = 4, kExtreme = 8, kZeroOrLess = 16,
                            kNotPow2 = 32;

  constexpr explicit Values(unsigned banned) : banned_(banned) {}

  unsigned banned_ = 0;
};

inline constexpr Values Values::any{};
inline constexpr Values Values::no_nan{kNan};
inline constexpr Values Values::masked = no_nan & Values(kPlusInf);
inline constexpr Values Values::finite = masked & Values(kMinusInf);
inline constexpr Values Values::moderate = finite & Values(kExtreme);
inline constexpr Values Values::positive = no_nan & Values(kMinusInf | kZeroOrLess);
inline constexpr Values Values::pow2 = finite & positive & Values(kNotPow2);

enum class Layouts { any, aligned, contiguous };

inline const std::vector<std::string> kValuesNames{"any",    "finite",   "moderate", "no_nan",
                                                   "masked", "positive", "pow2"};
inline const std::vector<std::string> kLayoutsNames{"any", "aligned", "contiguous"};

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
  Values values = Values::any;
  Layouts layouts = Layouts::any;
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
