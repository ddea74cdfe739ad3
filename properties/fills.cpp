#include "properties/fills.h"

#include <algorithm>
#include <cmath>

#include "harness/draw/fill.h"

namespace lastbit {
namespace {

// A code of `to` that is not negative, with the ends of the range more likely than their share.
Code any_magnitude(const Format& to, Rng& rng) {
  const auto near_end = static_cast<Code>(rng.below(3));
  switch (rng.below(8)) {
    case 0: return near_end;
    case 1: return to.max_code() - near_end;
    default: return static_cast<Code>(rng.below(int64_t{to.max_code()} + 1));
  }
}

// The power of two that a block is scaled by: one that the input format reaches, its extremes included.
int any_scale_exponent(const Format& from, const Format& to, Rng& rng) {
  const int least = from.emin() - from.fraction_bits - to.emax();
  const int most = from.emax() - to.emax();
  const int near_end = rng.between(0, 2);
  return std::clamp(rng.pick({rng.between(least, most), rng.between(least, most), rng.between(-16, 4),
                              rng.between(-16, 4), -128 + near_end, least + near_end, most - near_end}),
                    least, most);
}

// Each rule changes scale at one of these: a power of two, M, or half a step under the next power of two.
double scale_boundary(const Format& to, Rng& rng) {
  const double top = pow2(to.emax() + 1);
  return rng.pick(
      {top, top / 2, max_finite(to), max_finite(to), top - pow2(to.emax() - to.fraction_bits - 1)});
}

void fill_block(Tensor& tensor, const Format& to, const Shape& block, int64_t first_line, int64_t first_col,
                Rng& rng) {
  const Format& from = tensor.format();
  const double scale = pow2(any_scale_exponent(from, to, rng));
  // The rules are exact, but the rounding of rceil's product can absorb a step.
  const double budget = rng.one_in(4) ? pow2(-24) : 0;
  const Code amax = near_edge(from, scale_boundary(to, rng) * scale, budget, rng);
  const int64_t largest = rng.one_in(4) ? block.elements() - 1 : rng.below(block.elements());
  for (int64_t at = 0; at < block.elements(); ++at) {
    const Code edge = rounding_edge(from, to, scale, rng);
    const Code magnitude =
        at == largest ? amax : std::min(edge & from.magnitude_mask(), amax - (amax > 0 ? 1 : 0));
    tensor.set(first_line + at / block.cols, first_col + at % block.cols,
               (edge & from.sign_bit()) | magnitude);
  }
}

}  // namespace

Param ties_param() {
  return choice("ties", {"even", "away"}, "where an element goes that is halfway between two codes").added();
}

void fill_activation_range(Tensor& tensor, Rng& rng) {
  const double spread = rng.pick({1.0, 3.0, 8.0, 50.0});
  tensor.generate(
      [&](int64_t, int64_t) { return encode(tensor.format(), rng.normal() * spread, Overflow::saturate); });
}

Code near_edge(const Format& format, double edge, double budget, Rng& rng) {
  if (budget == 0 || rng.one_in(2))
    return nudge(format, encode(format, edge, Overflow::saturate), rng.between(-1, 1));
  const int side = rng.one_in(2) ? 1 : -1;
  return nudge(format, encode(format, edge * (1 + side * budget), Overflow::saturate),
               side * rng.pick({1, 1, 2, 3}));
}

Code rounding_edge(const Format& from, const Format& to, double scale, Rng& rng, double budget) {
  const Code code = any_magnitude(to, rng);
  const double value = decode(to, code);
  // Past M the step goes on as it was, which puts that midpoint where overflow begins.
  const double step = code < to.max_code() ? decode(to, code + 1) - value
                                           : (value - decode(to, code - 1)) *
                                                 (to.fraction_bits == 0 && !to.is_integer() ? 2 : 1);
  const double edge = (value + (rng.one_in(4) ? 0 : step / 2)) * scale;
  return near_edge(from, rng.one_in(2) ? edge : -edge, budget, rng);
}

Fill rounding_edges(const Format& to) {
  return [&to](Tensor& tensor, Rng& rng) {
    tensor.generate([&](int64_t, int64_t) { return rounding_edge(tensor.format(), to, 1, rng); });
  };
}

Fill scale_edges(const Format& to, int64_t rows, int64_t cols) {
  return [&to, rows, cols](Tensor& tensor, Rng& rng) {
    const Shape& shape = tensor.shape();
    for (int64_t line = 0; line < shape.lines(); line += rows) {
      for (int64_t col = 0; col < shape.cols; col += cols) {
        fill_block(tensor, to,
                   Shape::of(std::min(rows, shape.lines() - line), std::min(cols, shape.cols - col)), line,
                   col, rng);
      }
    }
  };
}

}  // namespace lastbit
