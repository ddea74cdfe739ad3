// Each block of attention.h, in a kernel on the emulator, at both warp widths.
#include "lastbit/device/attention.h"

#include <gtest/gtest.h>

#include <climits>
#include <cmath>
#include <functional>
#include <sstream>
#include <string>
#include <vector>

namespace lb::attention {
namespace {

constexpr float kInf = INFINITY;
constexpr float kLn2 = 1 / kLog2E;  // As a scale it makes each weight a power of two.
static_assert(kLn2 * kLog2E == 1);

template <class Body>
__global__ void each_thread(Body body) {
  body(static_cast<int>(threadIdx.x));
}

class AttentionBlocks : public testing::TestWithParam<int> {
 protected:
  void TearDown() override { emu::reset(32, 0); }

  // Forwards and backwards, so that a missing barrier shows in one or the other.
  template <class Body>
  static void run(int threads, const Body& body) {
    for (const int schedule : {0, 1}) {
      emu::reset(GetParam(), schedule);
      each_thread<<<1, threads>>>(body);
      ASSERT_STREQ(emu::fault(), nullptr);
    }
  }
};

// As text, so that the sign of a zero counts and a NaN equals itself.
template <int Rows, int Cols>
std::string show(const float (&tile)[Rows][Cols]) {
  std::ostringstream text;
  for (const auto& row : tile) {
    for (const float value : row) text << (std::isnan(value) ? NAN : value) << " ";
    text << "/ ";
  }
  return text.str();
}

MmaPlace mma_place(int thread) { return {thread / 32 * 16 + thread % 32 / 4, thread % 4 * 2}; }

TEST_P(AttentionBlocks, MasksJustTheHiddenElements) {
  for (const Visibility visible :
       {Visibility{27}, Visibility{0}, Visibility{32, 0, -1, 0}, Visibility{20, -12, -1, 0},
        Visibility{30, 3, 5, 2}, Visibility{32, 1, INT_MAX, INT_MAX}}) {
    run(64, [&](int thread) {
      float scores[2][8];
      float weights[2][8];
      for (int r = 0; r < 2; ++r) {
        for (int c = 0; c < 8; ++c) scores[r][c] = weights[r][c] = c == 3 ? NAN : 7;
      }
      mask_to_minus_inf(scores, mma_place(thread), visible);
      mask_to_zero(weights, mma_place(thread), visible);
      for (int r = 0; r < 2; ++r) {
        for (int c = 0; c < 8; ++c) {
          const int col = thread % 4 * 2 + c / 2 * 8 + c % 2;
          const int ahead = col - (thread / 32 * 16 + thread % 32 / 4 + 8 * r) - visible.diagonal;
          const bool seen = col < visible.length && (visible.left < 0 || -ahead <= visible.left) &&
                            (visible.right < 0 || ahead <= visible.right);
          const uint32_t kept = bits_of(c == 3 ? NAN : 7);
          EXPECT_EQ(bits_of(scores[r][c]), seen ? kept : bits_of(-kInf));
          EXPECT_EQ(bits_of(weights[r][c]), seen ? kept : 0);
        }
      }
    });
  }
}

TEST_P(AttentionBlocks, ReducesOverJustTheLanesThatShareARow) {
  run(128, [](int thread) {
    const auto sum = [&](auto across) {
      float values[] = {static_cast<float>(thread)};
      across.reduce(values, std::plus());
      return values[0];
    };
    EXPECT_EQ(sum(AcrossLanes<1>{}), thread);
    EXPECT_EQ(sum(AcrossLanes<4>{}), 4 * (thread & ~3) + 6);
    EXPECT_EQ(sum(AcrossLanes<2, 16>{}), 2 * (thread & ~16) + 16);
    EXPECT_EQ(sum(AcrossLanes<32>{}), 32 * (thread & ~31) + 496);
    if (warp_size() == 64) {
      EXPECT_EQ(sum(AcrossLanes<4, 16>{}), 4 * (thread & ~48) + 96);
    }
  });
}

// Three tiles of 2 columns a thread, with 4 lanes in each of 3 parts. Row 0's maximum rises with each tile
// and moves among the parts; row 1 is hidden until the last tile; row 2 is empty; row 3 has a NaN.
TEST_P(AttentionBlocks, KeepsARunningMaximumAndSumAcrossTilesLanesAndWarps) {
  const auto score = [](int group, int r, int tile, int col) -> float {
    if (r == 2 || (r == 1 && tile < 2)) return -kInf;
    if (r == 3 && tile == 1 && col == 17) return NAN;
    return static_cast<float>(1000 * group - 3000 +
                              (col == (group + 9 * tile) % 24 ? 3 + 2 * tile : col % 3));
  };
  run(192, [&](int thread) {
    __shared__ float scratch[16 * 4 * 3];
    const int group = thread % 64 / 4;
    const AcrossWarps<3, 4> across{scratch, group, thread / 64};
    RunningRows<4> running(kLn2);
    float totals[4][1] = {};
    for (int tile = 0; tile < 3; ++tile) {
      float scores[4][2];
      for (int i = 0; i < 8; ++i)
        scores[i / 2][i % 2] = score(group, i / 2, tile, across.part * 8 + thread % 4 * 2 + i % 2);
      running.add(scores, totals, across);
      for (int r = 0; r < 4; ++r) totals[r][0] += scores[r][0] + scores[r][1];
    }
    for (int r = 0; r < 3; ++r) EXPECT_EQ(totals[r][0], running.sum[r]);
    running.finish(across);

    const double max = 1000 * group - 3000 + 7;
    for (int r = 0; r < 2; ++r) {
      double sum = 0;  // Of few powers of two, so exact in any order.
      for (int i = 0; i < 72; ++i) sum += std::exp2(score(group, r, i / 24, i % 24) - max);
      EXPECT_EQ(running.max[r], max);
      EXPECT_EQ(running.sum[r], sum);
      EXPECT_FLOAT_EQ(running.lse(r), max * kLn2 + std::log(sum));
    }
    EXPECT_EQ(running.sum[2], 0);
    EXPECT_EQ(running.lse(2), -kInf);
    EXPECT_TRUE(std::isnan(running.lse(3)));
  });
}

TEST_P(AttentionBlocks, ExponentiatesAgainstARowsOrAColumnsMaximum) {
  run(1, [](int) {
    const float max[] = {5, -kInf, 3e38F};
    float rows[3][2] = {{5, 3}, {-kInf, -kInf}, {3e38F, -3e38F}};
    exp2_by_row(rows, max, 2 * kLn2);
    EXPECT_EQ(show(rows), "1 0.0625 / 0 0 / 1 0 / ");
    float columns[2][3] = {{5, -kInf, 3e38F}, {3, -kInf, -3e38F}};
    exp2_by_column(columns, max, 2 * kLn2);
    EXPECT_EQ(show(columns), "1 0 1 / 0.0625 0 0 / ");
  });
}

TEST_P(AttentionBlocks, DropsToZeroOrIntoTheSignBit) {
  run(1, [](int) {
    const auto kept = [](int r, int c) { return r == 0 && c != 1; };
    float zeroed[2][3] = {{0.5F, 0.25F, 0}, {NAN, 1, 0}};
    drop_to_zero(zeroed, kept);
    EXPECT_EQ(show(zeroed), "0.5 0 0 / 0 0 0 / ");
    float marked[2][3] = {{0.5F, 0.25F, -NAN}, {NAN, 1, 0}};
    drop_into_sign(marked, kept);
    EXPECT_EQ(show(marked), "0.5 -0.25 nan / nan -1 -0 / ");
    EXPECT_FALSE(std::signbit(marked[0][2]));
    EXPECT_TRUE(std::signbit(marked[1][0]));
  });
}

TEST_P(AttentionBlocks, FragmentsAndChunksDrawTheSameMask) {
  const auto dropout = Flash2Dropout::keeping(0.7F, 99, 1024);
  KeptChunks<64, 96> chunks;
  for (int row = 0; row < 64; ++row) {
    for (int col = 0; col < 96; col += 8) chunks.chunk[row][col / 8] = dropout.chunk(5, row, col);
  }
  run(64, [&](int thread) {
    const MmaPlace place{thread / 32 * 32 + thread % 32 / 4, 32 + thread % 4 * 2};
    const KeptFragments<4, 16> fragments(dropout, 5, place);
    for (int r = 0; r < 4; ++r) {
      for (int c = 0; c < 16; ++c) EXPECT_EQ(fragments(r, c), chunks(place.row(r), place.col(c)));
    }
  });
}

TEST_P(AttentionBlocks, NormalisesUnlessTheSumIsZeroOrNan) {
  run(1, [](int) {
    float tile[3][2] = {{1, 3}, {0, 0}, {NAN, 0}};
    normalise(tile, {4, 0, NAN}, 2);
    EXPECT_EQ(show(tile), "0.5 1.5 / 0 0 / nan 0 / ");
  });
}

TEST_P(AttentionBlocks, SubtractsDpSumFromKeptAndDroppedElements) {
  run(1, [](int) {
    const float p[2][3] = {{0.5F, -0.25F, 0}, {-0.0F, 0.125F, -0.5F}};
    float dp[2][3] = {{3, 100, NAN}, {kInf, 1, NAN}};
    subtract_dp_sum(dp, p, {1, -6}, 2);
    EXPECT_EQ(show(dp), "2.5 -0.25 0 / 0 1 3 / ");
  });
}

TEST_P(AttentionBlocks, PacksPairsWithTiesToEven) {
  run(1, [](int) {
    const float tile[2][4] = {{1, -0.0F, 0x1.002p0F, 0x1.006p0F}, {0x1.01p0F, 0x1.03p0F, 0x1p-24F, 65536}};
    uint32_t pairs[2][2];
    const auto words = [&] { return std::vector{pairs[0][0], pairs[0][1], pairs[1][0], pairs[1][1]}; };
    pack<LB_F16>(tile, pairs);
    EXPECT_EQ(words(), (std::vector<uint32_t>{0x80003C00, 0x3C023C00, 0x3C0C3C04, 0x7C000001}));
    pack<LB_BF16>(tile, pairs);
    EXPECT_EQ(words(), (std::vector<uint32_t>{0x80003F80, 0x3F803F80, 0x3F823F80, 0x47803380}));
  });
}

INSTANTIATE_TEST_SUITE_P(WarpWidths, AttentionBlocks, testing::Values(32, 64),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lb::attention
