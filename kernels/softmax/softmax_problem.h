// A call of softmax, as its kernels take it.
#pragma once

#include "kernels/softmax/dropout.h"
#include "kernels/softmax/softmax_math.h"

namespace lb::ops::softmax {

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
  int64_t reach_left;  // Visible columns on each side of the diagonal, at most rows + cols.
  int64_t reach_right;

  bool fast;
  float scale;
  float c;       // scale * log2(e)
  float lowest;  // kLowestExponent / c
  float empty_value;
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

  // The columns that only the mask can hide. A line that does not exist has no length to read.
  LB_DEVICE softmax_passes::Band band(int64_t line, bool exists) const {
    int64_t length = shape.cols;
    if (lengths != nullptr && exists)
      length = lesser<int64_t>(greater(lengths[shape.batch(line)], 0), length);
    const int64_t diagonal = shape.row(line) + (from_bottom_right ? length - shape.rows : 0);
    return {diagonal - reach_left, lesser(diagonal + reach_right + 1, length)};
  }

  LB_DEVICE void finish_line(int64_t line, float peak, float total) const {
    if (lse.data == nullptr) return;
    const float value = magnitude_bits(peak) < kInfBits ? fmaf(scale, peak, log_of_total(total))
                        : peak < 0                      ? peak
                                                        : float_of(kNanBits);
    detail::write(shape.for_line(lse, line), value);
  }
};

}  // namespace lb::ops::softmax
