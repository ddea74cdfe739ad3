// The parts of kernels/common/launch.h that no result shows.
#include <gtest/gtest.h>

#include <cstdlib>

#include "kernels/common/launch.h"

namespace {

struct GrownArgs {
  size_t size;
  int64_t rows;
  int64_t second_release;
  int64_t third_release;
};

}  // namespace

template <>
inline constexpr std::array<size_t, 2> lb::kEarlierSizes<GrownArgs>{16, 24};

namespace {

TEST(Launch, OptionsThatACallerLacksAreZero) {
  const auto read = [](size_t size) {
    const GrownArgs given{size, 1, 2, 3};
    const auto args = lb::ArgumentCheck("grown").read(&given);
    return args ? 100 * args->rows + 10 * args->second_release + args->third_release : -1;
  };
  EXPECT_EQ(read(16), 100);
  EXPECT_EQ(read(24), 120);
  EXPECT_EQ(read(32), 123);
  for (const size_t unreleased : {0, 8, 20, 40}) EXPECT_EQ(read(unreleased), -1);
}

TEST(Launch, OnlyASmallGridAdmitsTheNextKernelAndNoneIfTurnedOff) {
  unsetenv("LASTBIT_EARLY_START");
  EXPECT_TRUE(lb::admits_next_kernel({.blocks = 8, .threads = 256, .blocks_y = 14}));
  EXPECT_FALSE(lb::admits_next_kernel({.blocks = 8, .threads = 256, .blocks_y = 448}));
  setenv("LASTBIT_EARLY_START", "0", 1);
  EXPECT_FALSE(lb::admits_next_kernel({.blocks = 1, .threads = 32}));
  unsetenv("LASTBIT_EARLY_START");
}

}  // namespace
