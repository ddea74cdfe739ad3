// A call of softmax, as its kernels take it.
#pragma once

#include "kernels/softmax/dropout.h"
#include "kernels/softmax/softmax_math.h"

namespace lb::ops::softmax {

using softmax_passes::Band;

struct Problem {
  softmax_passes::Lines shape;
  lb_format dtype;
  lb_format to;
  int log2_unit;  // Of y.
  InputTensor x;
  InputTensor mask;
  OutputRows y;
  OutputRows lse;
  const std::int32_t* lengths;

  bool banded;  // Whether the lengths or the next three hide anything.
  bool from_bottom_right;
  bool fits_int;       // As band() needs.
  int64_t reach_left;  // Visible columns on each side of the diagonal, at most rows + cols.
  int64_t reach_right;

  bool fast;
  float scale;
  // One instruction loads these two. If they are not aligned, long rows lose 4 points on an H200.
  alignas(8) float c;  // scale * log2(e)
  float lowest;        // kLowestExponent / c
  float empty_value;
  int lines_ahead;  // From a line to that whose band its team prefetches, or 0 for none.
  Dropout dropout;

  static constexpr bool kLooksAhead = true;
  LB_HOST_DEVICE static bool reduces() { return true; }

  // It would also fetch what a band hides.
  softmax_passes::Ahead ahead(int64_t blocks, bool early) const {
    const int unit = storage_bits(dtype) / 8;
    if (banded || (unit == 4 && !early)) return {early};
    const int64_t distance = early                ? 0
                             : shape.cols <= 1024 ? Tuning::kLookaheadBytes
                                                  : Tuning::kSoftmaxAheadBytes;
    return {early,
            {{x, shape.lines, shape.cols * unit, blocks, distance},
             {mask, shape.lines, shape.cols, mask.data == nullptr ? 0 : blocks, distance / unit}}};
  }

  LB_DEVICE void prefetch(const Span& span) const {
    softmax_passes::prefetch_span(x, dtype == LB_F32 ? 4 : 2, span);
  }

  // The columns that only the mask can hide, of a line with so many. Number must hold 4 times the lines and
  // columns.
  template <class Number, class Index>
  LB_DEVICE Band<Index> band(int64_t line, Index cols) const {
    const auto rows = static_cast<Number>(shape.rows);
    const Number batch = shape.batch(static_cast<Number>(line));
    const Number length =
        lengths != nullptr && cols > 0 ? lesser<Number>(greater(lengths[batch], 0), cols) : cols;
    const Number diagonal =
        static_cast<Number>(line) - batch * rows + (from_bottom_right ? length - rows : 0);
    const auto clamp = [&](Number col) {
      return static_cast<Index>(lesser(greater<Number>(col, 0), length));
    };
    return {clamp(diagonal - static_cast<Number>(reach_left)),
            clamp(diagonal + static_cast<Number>(reach_right) + 1)};
  }

  // Calls visit(term), where term(score) is that under this peak. A hidden score's is too small to count, or
  // to give any result but 0.
  template <class Visit>
  LB_DEVICE void with_term(float peak, const Visit& visit) const {
    // fmaxf also removes the NaNs of a row that is empty or poisoned.
    const auto distance = [&](float score) { return fmaxf(score - peak, lowest); };
    if (fast) {
      visit([&](float score) { return fast_term(distance(score), c); });
    } else {
      visit([&](float score) { return exact_term(distance(score), c); });
    }
  }

  // No term is negative or infinite, so the factor alone makes the results of an empty or a poisoned row.
  LB_DEVICE float factor(float peak, float total) const {
    return is_ordinary(peak)     ? exact_reciprocal(total)
           : peak == minus_inf() ? empty_value
                                 : float_of(kNanBits);
  }

  // Of the results outside the band. The pair is a NaN in every format.
  LB_DEVICE uint32_t hidden_pair(float peak) const {
    return peak == minus_inf() && empty_value != 0 ? 0x7FFF7FFF : 0;
  }

  LB_DEVICE void finish_line(int64_t line, float peak, float total) const {
    if (lse.data == nullptr) return;
    const float value = is_ordinary(peak) ? fmaf(scale, peak, log_of_total(total))
                        : peak < 0        ? peak
                                          : float_of(kNanBits);
    detail::write(shape.for_line(lse, line), value);
  }
};

}  // namespace lb::ops::softmax
