// A thread's share of a tile of scores is a plain `float[Rows][Cols]`. This says where it lies, which of its
// elements are visible, and which other threads hold the rest of its rows. See docs/guides/library.md.
#pragma once

#include "lastbit/device/simt.h"

namespace lb::attention {

// A thread's rows lie RowStep apart. Its columns come in runs of Run, which start RunStep apart.
template <int RowStep, int Run, int RunStep>
struct Place {
  int first_row;
  int first_col;

  LB_DEVICE int row(int r) const { return first_row + r * RowStep; }
  LB_DEVICE int col(int c) const { return first_col + c / Run * RunStep + c % Run; }
};

// Adjacent rows and columns.
using DensePlace = Place<1, 1, 1>;

// The accumulators of NVIDIA's m16n8 matrix instructions, side by side. Four adjacent lanes share a row.
using MmaPlace = Place<8, 2, 8>;

// Row i sees the columns under `length` from i + diagonal - left to i + diagonal + right.
struct Visibility {
  static constexpr int kNoLimit = -1;

  int length;
  int diagonal = 0;  // 0 aligns the top left corners, and length - rows the bottom right ones.
  int left = kNoLimit;
  int right = kNoLimit;  // 0 is a causal mask.

  // The visible columns are begin(row) up to end(row), which may be none. Loops over tiles can skip the rest.
  LB_HOST_DEVICE constexpr int begin(int row) const {
    return left < 0 ? 0 : within_length(int64_t{row} + diagonal - left);
  }
  LB_HOST_DEVICE constexpr int end(int row) const {
    return right < 0 ? length : within_length(int64_t{row} + diagonal + right + 1);
  }

 private:
  LB_HOST_DEVICE constexpr int within_length(int64_t col) const {
    return static_cast<int>(lesser<int64_t>(greater<int64_t>(col, 0), length));
  }
};

// Replaces each hidden element, whatever it holds, by `filler`.
template <int Rows, int Cols, class Where>
LB_DEVICE void mask_to(float filler, float (&tile)[Rows][Cols], const Where& place,
                       const Visibility& visible) {
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
    const int begin = visible.begin(place.row(r));
    const int end = visible.end(place.row(r));
#pragma unroll
    for (int c = 0; c < Cols; ++c) {
      if (place.col(c) < begin || place.col(c) >= end) tile[r][c] = filler;
    }
  }
}

template <int Rows, int Cols, class Where>
LB_DEVICE void mask_to_minus_inf(float (&scores)[Rows][Cols], const Where& place, const Visibility& visible) {
  mask_to(minus_inf(), scores, place, visible);
}

template <int Rows, int Cols, class Where>
LB_DEVICE void mask_to_zero(float (&weights)[Rows][Cols], const Where& place, const Visibility& visible) {
  mask_to(0, weights, place, visible);
}

// A row is shared by Lanes lanes of one warp, Stride apart. The whole warp must call `reduce`, and all who
// share a row get the same bits.
template <int Lanes, int Stride = 1>
struct AcrossLanes {
  static_assert(Lanes > 0 && Stride > 0 && (Lanes * Stride & (Lanes * Stride - 1)) == 0,
                "Use powers of two.");

  template <int Rows, class Combine>
  LB_DEVICE void reduce(float (&values)[Rows], const Combine& combine) const {
#pragma unroll
    for (int lanes = Stride; lanes < Lanes * Stride; lanes *= 2) {
#pragma unroll
      for (float& value : values) value = combine(value, shuffle_xor(value, lanes));
    }
  }
};

// A row is shared by Parts such groups of lanes, in any warps of a one-dimensional block. The whole block
// must call `reduce`.
template <int Parts, int Lanes, int Stride = 1>
struct AcrossWarps {
  float* scratch;  // Shared memory: Parts floats for each row that the block holds.
  int row_group;   // From 0, and the same in just those threads that hold the same rows.
  int part;        // 0 to Parts - 1.

  template <int Rows, class Combine>
  LB_DEVICE void reduce(float (&values)[Rows], const Combine& combine) const {
    AcrossLanes<Lanes, Stride>{}.reduce(values, combine);
    float* const partials = scratch + row_group * Rows * Parts;
    if (threadIdx.x / Stride % Lanes == 0) {
#pragma unroll
      for (int r = 0; r < Rows; ++r) partials[r * Parts + part] = values[r];
    }
    __syncthreads();
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      values[r] = partials[r * Parts];
#pragma unroll
      for (int other = 1; other < Parts; ++other) values[r] = combine(values[r], partials[r * Parts + other]);
    }
    __syncthreads();  // So that the next call can write at once.
  }
};

}  // namespace lb::attention
