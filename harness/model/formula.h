// The little language in which a user states a tensor: "dtype[M, 2*N, ceil(N/128)]".
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/model/param.h"
#include "harness/model/tensor.h"

namespace lastbit {

// Whole-number arithmetic on names.
class Formula {
 public:
  enum class Kind { number, name, add, subtract, multiply, divide, divide_down, divide_up, min, max };
  using Lookup = std::function<int64_t(const std::string& name)>;

  static Formula parse(std::string_view source);  // Throws, naming the place.

  // Nothing if it divides by 0, leaves a remainder in `/`, or passes 2^48 on the way.
  std::optional<int64_t> value(const Lookup& lookup) const;
  std::vector<std::string> names() const;  // From left to right.

  // For each `NAME//B` and `NAME/B`: the name, and B.
  std::vector<std::pair<std::string, Formula>> divisions() const;

  bool operator==(const Formula&) const = default;

  Kind kind = Kind::number;
  int64_t number = 0;
  std::string name = {};
  std::vector<Formula> operands = {};  // Two, or none.
};

struct TensorFormula {
  std::string format;  // The name of a format, or of a parameter.
  std::vector<Formula> dims;

  static TensorFormula parse(std::string_view source);  // Throws, naming the place.

  bool operator==(const TensorFormula&) const = default;
};

// A user's tensor in one call, which may be one that the op rules out. An extent that has no value is then 0.
Shape shape_in(const Params& params, const TensorFormula& tensor);

// With the call's extents, and its parameters that are whole numbers.
std::optional<int64_t> value_in(const Params& params, const Formula& formula);

// Throws unless each of its names is an extent of the op, or a parameter whose values are all whole numbers.
void require_whole_numbers(const Formula& formula, const Op& op);

bool is_identifier(std::string_view word);

// By any of its names, such as "i64" and "torch.bfloat16". Null for an unknown one.
const Format* format_named(std::string_view word);

}  // namespace lastbit
