// Indexing past 32 bits, which no case small enough for CI reaches.
#include "kernels/common/chunk_grid.h"

#include <gtest/gtest.h>

#include "emulator/source/block.h"
#include "harness/base/random.h"

namespace lb {
namespace {

TEST(Divider, AgreesWithDivisionUpToTwoToThe63) {
  lastbit::Rng rng(1);
  for (int trial = 0; trial < 200'000; ++trial) {
    const auto divisor = static_cast<int64_t>(rng.next() >> rng.between(8, 63)) + 1;
    const auto any = static_cast<int64_t>(rng.next() >> rng.between(1, 63));
    const Divider divider(divisor);
    for (const int64_t dividend :
         {any, any / divisor * divisor, greater<int64_t>(any / divisor * divisor - 1, 0)}) {
      ASSERT_EQ(divider.quotient(dividend), dividend / divisor) << dividend << " / " << divisor;
    }
  }
}

TEST(Divider, AgreesWithDivisionUpToTwoToThe31) {
  lastbit::Rng rng(2);
  for (int trial = 0; trial < 200'000; ++trial) {
    const auto divisor = static_cast<uint32_t>(rng.next() >> rng.between(34, 63)) + 1;
    const auto any = static_cast<uint32_t>(rng.next() >> rng.between(33, 63));
    for (const uint32_t dividend : {any, any / divisor * divisor, greater(any / divisor * divisor, 1U) - 1}) {
      ASSERT_EQ(Divider(divisor).small_quotient(dividend), dividend / divisor)
          << dividend << " / " << divisor;
    }
  }
}

TEST(ChunkGrid, PlacesTheLastChunkOfAMatrixOfTwoToThe38Elements) {
  using Grid = ChunkGrid<2>;
  const int64_t rows = (int64_t{1} << 33) + 1;
  const Grid grid(rows, 29);
  // A thread takes its indexes for constants, so it must not be inlined where they are set.
  ChunkPlace (*volatile place)(const Grid&, int) = [](const Grid& of, int step) { return of.place(step); };
  emu::lb_emu_block_index.x = static_cast<unsigned>(grid.shape().blocks - 1);
  emu::lb_emu_block_shape.x = Grid::kThreads;
  emu::lb_emu_thread_index.x = 3;
  EXPECT_EQ(place(grid, 0).row, rows - 1);
  EXPECT_EQ(place(grid, 0).col, 24);
  EXPECT_EQ(place(grid, 0).count, 5);
  EXPECT_EQ(place(grid, 1).count, 0);
}

}  // namespace
}  // namespace lb
