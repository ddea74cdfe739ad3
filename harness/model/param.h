// An op's parameters. Generic code switches on a parameter's kind, never on the op.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reference/format.h"

namespace lastbit {

struct Op;
class Params;

// By kind: the position of a choice, a number, the bits of an f32, or the bits of a seed.
using Value = std::int64_t;

struct Param {
  enum class Kind { choice, extent, integer, real, seed };

  std::string name;
  Kind kind;
  std::string help;
  std::vector<std::string> choices = {};
  // For an extent, the tile sizes to draw at and around. For an integer or a real, values worth drawing.
  std::vector<Value> edges = {};
  double least = 0;
  double most = 0;
  Value fallback = 0;
  // Replaces `fallback` with a default that follows earlier parameters.
  std::function<std::string(const Params&)> default_text = {};
  // The default when judging somebody else's kernel, where that differs.
  std::optional<Value> user_kernel_default = {};
  // For an extent: what it must be a multiple of, given the parameters that are not extents.
  std::function<Value(const Params&)> multiple_of = {};
  // The op gained this parameter, or its last so many choices, after its first release.
  bool is_added = false;
  std::size_t added_choices = 0;

  Value multiple_in(const Params& params) const { return multiple_of ? multiple_of(params) : 1; }

  // Throws, naming the legal values.
  Value parse(std::string_view word) const;
  std::optional<Value> try_parse(std::string_view word) const;
  std::string spell(Value value) const;
  std::string legal_values() const;

  Param defaulting_to(std::function<std::string(const Params&)> rule) &&;
  Param for_user_kernels(std::string_view word) &&;
  Param in_multiples_of(std::function<Value(const Params&)> rule) &&;
  Param added() &&;
  Param adding(std::string word) &&;
};

// The first choice, or the first of `worth_drawing`, is the default.
Param choice(std::string name, std::vector<std::string> choices, std::string help);
Param on_off(std::string name, std::string help);
Param extent(std::string name, std::vector<Value> tiles, std::string help);
Param integer(std::string name, std::vector<Value> worth_drawing, Value least, Value most, std::string help);
Param real(std::string name, const std::vector<float>& worth_drawing, float least, float most,
           std::string help);
Param seed(std::string name, std::string help);

// A value for each parameter of one op. Asking for a name that the op lacks is a bug, and throws.
class Params {
 public:
  explicit Params(const Op& op);  // The defaults.
  // The values in `other` of the parameters that both ops have, and defaults for the rest.
  Params(const Op& op, const Params& other);

  const Op& op() const { return *op_; }

  Value operator[](std::string_view name) const;
  bool on(std::string_view name) const { return (*this)[name] != 0; }
  bool is(std::string_view name, std::string_view choice) const;
  float real(std::string_view name) const;
  const Format& format(std::string_view name) const;
  std::string spell(std::string_view name) const;

  // For an enum whose enumerators are in the order of the parameter's choices.
  template <class Enum>
  Enum as(std::string_view name) const {
    return static_cast<Enum>((*this)[name]);
  }

  Value at(std::size_t index) const { return values_[index]; }
  void set(std::size_t index, Value value) { values_[index] = value; }
  void set(std::string_view name, Value value);

  // Given the values of the parameters before it.
  Value default_at(std::size_t index) const;

  std::string describe() const;  // "rows=1 cols=33 dtype=f32"
  bool operator==(const Params&) const = default;

 private:
  const Op* op_;
  std::vector<Value> values_;
};

}  // namespace lastbit
