// dynamic_quantize's device code: its division, and the epilogue in layouts unlike the example's.
#include <gtest/gtest.h>

#include <vector>

#include "lastbit/device/quantize_epilogue.h"

namespace lb {
namespace {

// A quotient is hardest to round when it is nearest to a midpoint: for an odd significand s, when
// v * 2^k = m * s +- 1 with m odd. That gives m, and so v, from the inverse of s modulo 2^k.
TEST(DivideByReciprocal, RoundsTheHardestQuotientsOfEveryOddDivisor) {
  int64_t tried = 0;
  int64_t wrong = 0;
  int64_t corrected = 0;
  for (uint64_t s = (1U << 23) + 1; s < 1U << 24; s += 2) {
    uint64_t inverse = s;
    for (int round = 0; round < 4; ++round) inverse *= 2 - s * inverse;
    const auto divisor = static_cast<float>(s);
    for (const int k : {24, 25}) {
      for (const uint64_t sign : {uint64_t{1}, ~uint64_t{0}}) {
        const uint64_t m = (sign * inverse & ((1U << k) - 1)) | 1U << 24;
        const uint64_t v = (m * s - sign) >> k;
        if (v >= 1U << 24 || v << k != m * s - sign) continue;
        const auto value = static_cast<float>(v);
        ++tried;
        wrong += divide_by_reciprocal(value, divisor, 1 / divisor) != value / divisor;
        corrected += value * (1 / divisor) != value / divisor;
      }
    }
  }
  EXPECT_EQ(wrong, 0);
  EXPECT_GT(tried, 5'000'000);
  EXPECT_GT(corrected, tried / 4);
}

TEST(DivideByReciprocal, KeepsTheSignOfZero) {
  for (const float value : {0.0F, 0x1p-149F}) {
    EXPECT_EQ(bits_of(divide_by_reciprocal(value, 3, 1.0F / 3)), 0U);
    EXPECT_EQ(bits_of(divide_by_reciprocal(-value, 3, 1.0F / 3)), kSignBit);
  }
}

// 128 threads with two rows of two runs each.
template <int Run, int Lanes, int Slices>
struct StripedLayout {
  static constexpr int kRun = Run;
  static constexpr int kLanes = Lanes;
  static constexpr int kSlices = Slices;
  static constexpr int kRows = 2 * 128 / (Lanes * Slices);
  static constexpr int kCols = 2 * Run * Lanes * Slices;
  int thread;

  int slice() const { return thread / (128 / Slices); }
  int row(int i) const { return thread % (128 / Slices) / Lanes * 2 + i; }
  int col(int run) const { return ((run * Slices + slice()) * Lanes + thread % Lanes) * Run; }
};

// Each row has one 127, in another column, and a scale of its own.
int code_at(int row, int col, int cols) {
  return col == (cols - 1 + 37 * row) % cols ? -127 : (row + col) % 100;
}
float scale_of(int row, int call) { return static_cast<float>(1 + row % 5 + 8 * call); }

// Quantizes two tiles in a row, with huge values in every accumulator outside them.
template <class Layout>
__global__ void quantize_two_tiles(DynamicScaler scaler, QuantizedTile tile) {
  const Layout layout{static_cast<int>(threadIdx.x)};
  for (int call = 0; call < 2; ++call) {
    float values[2][2 * Layout::kRun];
    for (int i = 0; i < 2; ++i) {
      for (int j = 0; j < 2 * Layout::kRun; ++j) {
        const int row = layout.row(i);
        const int col = layout.col(j / Layout::kRun) + j % Layout::kRun;
        values[i][j] =
            row < tile.rows && col < tile.cols ? code_at(row, col, tile.cols) * scale_of(row, call) : 1e30F;
      }
    }
    quantize_tile_rows(scaler, layout, values, tile);
    tile.q.data += Layout::kRows * tile.q.pitch;
    tile.scales.data += Layout::kRows * tile.scales.pitch;
  }
}

template <class Layout>
void expect_right_tiles(int rows, int cols) {
  std::vector<int8_t> expected_q(2 * Layout::kRows * Layout::kCols, 111);
  std::vector<float> expected_scales(2 * Layout::kRows, -1);
  std::vector<int8_t> q = expected_q;
  std::vector<float> scales = expected_scales;
  for (int call = 0; call < 2; ++call) {
    for (int row = 0, at = call * Layout::kRows; row < rows; ++row, ++at) {
      expected_scales[at] = scale_of(row, call);
      for (int col = 0; col < cols; ++col)
        expected_q[at * Layout::kCols + col] = static_cast<int8_t>(code_at(row, col, cols));
    }
  }
  const QuantizedTile tile{{reinterpret_cast<uint8_t*>(q.data()), Layout::kCols},
                           {reinterpret_cast<uint8_t*>(scales.data()), 4},
                           rows,
                           cols};
  quantize_two_tiles<Layout><<<1, 128>>>(DynamicScaler({}), tile);
  ASSERT_STREQ(emu::fault(), nullptr);
  EXPECT_EQ(scales, expected_scales);
  EXPECT_EQ(q, expected_q);
}

template <class Layout>
void expect_right_whole_and_ragged() {
  for (const int lanes : {32, 64}) {
    for (const int schedule : {0, 1}) {
      emu::reset(lanes, schedule);
      expect_right_tiles<Layout>(Layout::kRows, Layout::kCols);
      expect_right_tiles<Layout>(Layout::kRows - 1, Layout::kCols - 1);
      expect_right_tiles<Layout>(1, 1);
    }
  }
  emu::reset(32, 0);
}

TEST(QuantizeEpilogue, RowsWithinAWarp) { expect_right_whole_and_ragged<StripedLayout<8, 16, 1>>(); }
TEST(QuantizeEpilogue, RowsAcrossWarps) { expect_right_whole_and_ragged<StripedLayout<1, 32, 4>>(); }
TEST(QuantizeEpilogue, OneLaneToASlice) { expect_right_whole_and_ragged<StripedLayout<3, 1, 2>>(); }

}  // namespace
}  // namespace lb
