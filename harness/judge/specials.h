// The NaNs and infinities of a failing case. A failure that needs fewer is the harder to argue with.
#pragma once

#include "harness/model/tensor.h"

namespace lastbit {

struct Specials {
  // In this order, so that a case with an ordinary result sorts first.
  bool expects_nan = false;
  bool expects_inf = false;
  bool has_nan = false;
  bool has_plus_inf = false;
  bool has_minus_inf = false;

  void add_input(const Tensor& input);
  void add_expected(const Tensor& output);

  bool has_inf() const { return has_plus_inf || has_minus_inf; }
  // Whether it has no kind of value that `other` lacks. An infinity may change its sign.
  bool is_within(const Specials& other) const;

  auto operator<=>(const Specials&) const = default;
};

}  // namespace lastbit
