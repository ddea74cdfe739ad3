// The tiles of dynamic_quantize, for more shapes of groups than a check has time for, and larger ones.
#include "kernels/dynamic/tiling.h"

#include <gtest/gtest.h>

#include "harness/base/random.h"

namespace lb::ops::dynamic_quantize {
namespace {

int64_t any_extent(lastbit::Rng& rng, int64_t most) {
  const int64_t length =
      rng.one_in(2) ? int64_t{1} << rng.between(0, 13) : rng.between(1, 1 << rng.between(1, 24));
  return lesser(length, most);
}

// The last span ends the axis, and any other ends where the next starts.
void expect_no_seam(const Cut& cut, int64_t group, lastbit::Rng& rng) {
  const auto index = static_cast<uint32_t>(rng.one_in(2) ? cut.spans - 1 : rng.below(cut.spans));
  const Span span = cut.at(index);
  const int64_t next = index + 1 < cut.spans ? lesser(cut.at(index + 1).first, cut.extent) : cut.extent;
  EXPECT_EQ(lesser(span.first, cut.extent) + span.count, next);
  EXPECT_EQ(span.first_group, span.first / group);
}

TEST(Tiling, CoversAnyMatrixWithBlocksThatFit) {
  lastbit::Rng rng(1);
  for (int trial = 0; trial < 50'000 && !HasFailure(); ++trial) {
    const lb_shape matrix{1 + any_extent(rng, INT32_MAX), any_extent(rng, INT32_MAX)};
    const lb_shape group{1 + any_extent(rng, matrix.rows - 1), any_extent(rng, matrix.cols)};
    const int threads = rng.pick({256, 512});
    const int most_cluster = rng.between(1, 16);
    SCOPED_TRACE(testing::Message() << matrix.rows << "x" << matrix.cols << " in " << group.rows << "x"
                                    << group.cols);
    const Tiling tiling = Planner{matrix, group, threads, most_cluster}.plan();
    EXPECT_LE(tiling.threads, threads);
    EXPECT_LE(tiling.cluster, most_cluster);
    EXPECT_GE(tiling.lanes * kChunk, lesser<int64_t>(tiling.across.span, matrix.cols));
    EXPECT_GE(tiling.downs * kStackRows, tiling.down.span);
    expect_no_seam(tiling.down, group.rows, rng);
    expect_no_seam(tiling.across, group.cols, rng);
    // Scratch space is sized for a GPU with no clusters.
    const bool reads_twice_alone = Planner{matrix, group, threads, 1}.plan().reads_twice();
    EXPECT_TRUE(reads_twice_alone || !tiling.reads_twice());
  }
}

}  // namespace
}  // namespace lb::ops::dynamic_quantize
