// What a kernel asks of its tensors: their values, their layouts, and which of them share memory.
#pragma once

#include "harness/base/text.h"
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

enum class Layouts { any, aligned, contiguous, sliced, strided, column_major };

inline const std::vector<std::string> kValuesNames{"any",    "finite",   "moderate", "no_nan",
                                                   "masked", "positive", "pow2"};
inline const std::vector<std::string> kLayoutsNames{"any",    "aligned", "contiguous",
                                                    "sliced", "strided", "column_major"};

// Whether one pitch does not describe these layouts.
constexpr bool needs_strides(Layouts layouts) { return layouts >= Layouts::sliced; }

// A precondition for each tensor that is named, and one for the rest.
template <class Condition>
struct PerTensor {
  // NOLINTNEXTLINE(google-explicit-constructor): one condition is that of every tensor.
  PerTensor(Condition all = {}) : rest(all) {}

  Condition of(const std::string& tensor) const {
    const auto found = named.find(tensor);
    return found == named.end() ? rest : found->second;
  }

  bool any_is(const std::function<bool(Condition)>& holds) const {
    bool found = holds(rest);
    for (const auto& entry : named) found |= holds(entry.second);
    return found;
  }

  bool operator==(const PerTensor&) const = default;

  Condition rest;
  std::map<std::string, Condition> named;
};

// For an output, the input whose memory it takes.
using InPlace = std::map<std::string, std::string>;

// From "finite,x=finite,positive", "x=strided,scales=contiguous" and "y=x". What comes before the first name
// is for the rest. They throw, naming the legal words.
PerTensor<Values> parse_values(std::string_view words);
PerTensor<Layouts> parse_layouts(std::string_view words);
InPlace parse_in_place(std::string_view words);

// Empty for the default.
std::string spell(const PerTensor<Values>& values);
std::string spell(const PerTensor<Layouts>& layouts);
std::string spell(const InPlace& in_place);

// Whether the output has the shape and the width of elements of the input.
bool can_share_memory(const TensorSpec& output, const TensorSpec& input);

// Why these tensors cannot share memory so, or empty. An output that the call lacks is no obstacle.
std::string in_place_conflict(const InPlace& in_place, const TensorSpecs& specs);

}  // namespace lastbit
