// A second model of the formats, in exact arithmetic and by search. It shares nothing with the reference
// but the names: even the widths are stated again here.
#pragma once

#include <boost/multiprecision/cpp_bin_float.hpp>
#include <map>
#include <string>

#include "reference/format.h"

namespace lastbit::laws {

// 600 bits hold any sum, difference or product of two f32 values, scaled by any e8m0, without rounding.
using Exact = boost::multiprecision::number<
    boost::multiprecision::cpp_bin_float<600, boost::multiprecision::digit_base_2>,
    boost::multiprecision::et_off>;

class ExactFormat {
 public:
  explicit ExactFormat(std::string_view name) {
    static const std::map<std::string_view, Row> rows{{"e4m3", {4, 3, 7, 448}},
                                                      {"e5m2", {5, 2, 15, 57344}},
                                                      {"e4m3fnuz", {4, 3, 8, 240}},
                                                      {"e2m3", {2, 3, 1, 7.5}},
                                                      {"e5m2fnuz", {5, 2, 16, 57344}},
                                                      {"e3m2", {3, 2, 3, 28}},
                                                      {"e2m1", {2, 1, 1, 6}},
                                                      {"f16", {5, 10, 15, 65504}},
                                                      {"bf16", {8, 7, 127, 0x1.FEp127}},
                                                      {"f32", {8, 23, 127, 0x1.FFFFFEp127}}};
    row_ = rows.at(name);
  }

  int fraction_bits() const { return row_.fraction_bits; }
  Exact largest() const { return row_.largest; }
  std::uint64_t sign() const { return std::uint64_t{1} << (row_.exponent_bits + row_.fraction_bits); }

  // The value of a code without its sign, continuing past M as if the exponent had no limit.
  Exact value(std::uint64_t code) const {
    const std::uint64_t one = std::uint64_t{1} << row_.fraction_bits;
    const auto field = static_cast<int>(code / one);
    const Exact fraction = ldexp(Exact(code % one), -row_.fraction_bits);
    return field == 0 ? ldexp(fraction, 1 - row_.bias) : ldexp(1 + fraction, field - row_.bias);
  }

  // The code whose value is nearest, and of two equally near the even one, or the larger if `away`. It may
  // lie past M.
  std::uint64_t nearest(const Exact& magnitude, bool away = false) const {
    std::uint64_t below = 0;
    for (std::uint64_t bit = sign(); bit > 0; bit /= 2) {
      if (value(below + bit) <= magnitude) below += bit;
    }
    const Exact down = magnitude - value(below);
    const Exact up = value(below + 1) - magnitude;
    return down < up || (down == up && !away && below % 2 == 0) ? below : below + 1;
  }

  Exact saturated(const Exact& magnitude, bool away = false) const {
    return std::min(value(nearest(magnitude, away)), largest());
  }

 private:
  struct Row {
    int exponent_bits;
    int fraction_bits;
    int bias;
    double largest;
  };
  Row row_{};
};

}  // namespace lastbit::laws
