// lb_dynamic_quantize on the emulator: defaults, refusals, scratch space, and addresses past 32 bits.
#include "lastbit/kernels/dynamic_quantize.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "emulator/source/emulator.h"

namespace {

using Args = lb_dynamic_quantize_args;

class DynamicLauncher : public testing::Test {
 protected:
  void SetUp() override { lb::emu::reset(32, 0); }

  std::array<float, 4> x{127, -1.5F, 254, 5};
  std::array<int8_t, 4> q{};
  std::array<float, 2> scales{};
  Args args{.size = sizeof args,
            .rows = 2,
            .cols = 2,
            .dtype = LB_F32,
            .x = {x.data(), 0},
            .q = {q.data(), 0},
            .scales = {scales.data(), 0}};
};

TEST_F(DynamicLauncher, DefaultsToInt8RowsWithoutScratch) {
  EXPECT_EQ(lb_dynamic_quantize_scratch_bytes(&args), 0U);
  ASSERT_EQ(lb_dynamic_quantize(&args, nullptr), LB_OK);
  EXPECT_EQ(q, (std::array<int8_t, 4>{127, -2, 127, 2}));
  EXPECT_EQ(scales, (std::array<float, 2>{1, 2}));
}

TEST_F(DynamicLauncher, ABadArgumentIsNamedAndNothingIsWritten) {
  const std::pair<std::function<void(Args&)>, const char*> mistakes[] = {
      {[](Args& bad) { bad.size = 0; }, "size must be"},
      {[](Args& bad) { bad.group_rows = -2; }, "group_rows must be from 0"},
      {[](Args& bad) { bad.group = -1; }, "group must be from 0"},
      {[](Args& bad) { bad.rows = bad.cols = int64_t{1} << 40; }, "x must be smaller than"},
      {[](Args& bad) { bad.dtype = LB_E4M3; }, "dtype must be"},
      {[](Args& bad) { bad.recipe.to = static_cast<lb_dynamic_format>(LB_E2M3); }, "to must be"},
      {[](Args& bad) { bad.recipe.qmax = 128; }, "qmax must be"},
      {[](Args& bad) { bad.recipe.qmax = NAN; }, "qmax must be"},
      {[](Args& bad) { bad.recipe.amax_floor = -1; }, "amax_floor must be"},
      {[](Args& bad) { bad.recipe.scale_floor = INFINITY; }, "scale_floor must be"},
      {[](Args& bad) { bad.recipe.scale_type = LB_E4M3; }, "scale_type must be"},
      {[](Args& bad) { bad.recipe.apply = static_cast<lb_apply>(3); }, "apply must be from 0 to 2, not 3"},
      {[](Args& bad) { bad.scales.data = nullptr; }, "scales must be given"},
      {[](Args& bad) { bad.q.pitch = 1; }, "q must be given a pitch"},
      {[](Args& bad) { bad.cols = 1 << 20; }, "scratch_bytes must be at least"},
      {[](Args& bad) { bad.cols = bad.scratch_bytes = 1 << 20; }, "scratch must be given"},
  };
  for (const auto& [mistake, words] : mistakes) {
    Args bad = args;
    mistake(bad);
    EXPECT_EQ(lb_dynamic_quantize(&bad, nullptr), LB_INVALID_ARGUMENT) << words;
    EXPECT_NE(std::string(lb_last_error()).find(std::string("lb_dynamic_quantize: ") + words),
              std::string::npos)
        << lb_last_error();
    EXPECT_EQ(q, decltype(q){});
    EXPECT_EQ(scales, decltype(scales){});
  }
  EXPECT_EQ(lb_dynamic_quantize_scratch_bytes(nullptr), 0U);
}

TEST_F(DynamicLauncher, AGroupTooLargeForAGridLeavesScratchAlone) {
  std::array<uint32_t, 2> scratch{7, 7};
  args.cols = int64_t{1} << 50;
  args.scratch = scratch.data();
  args.scratch_bytes = sizeof scratch;
  EXPECT_EQ(lb_dynamic_quantize(&args, nullptr), LB_INVALID_ARGUMENT);
  EXPECT_NE(std::string(lb_last_error()).find("thread blocks"), std::string::npos) << lb_last_error();
  EXPECT_EQ(scratch, (std::array<uint32_t, 2>{7, 7}));
}

TEST_F(DynamicLauncher, OneScaleForMillionsOfElements) {
  std::vector<float> big(std::size_t{600} * 8000, 2);
  std::vector<int8_t> codes(big.size());
  big[big.size() - 5] = -254;
  args.rows = 600;
  args.cols = 8000;
  args.group_rows = LB_ALL_ROWS;
  args.x.data = big.data();
  args.q.data = codes.data();
  args.scratch_bytes = lb_dynamic_quantize_scratch_bytes(&args);
  std::vector<uint32_t> scratch(args.scratch_bytes / 4, ~0U);
  args.scratch = scratch.data();
  ASSERT_LT(scratch.size(), 600U);
  ASSERT_EQ(lb_dynamic_quantize(&args, nullptr), LB_OK);
  EXPECT_EQ(scales, (std::array<float, 2>{2, 0}));
  EXPECT_EQ(codes[codes.size() - 5], -127);
  EXPECT_EQ(std::ranges::count(codes, 1), std::ssize(codes) - 1);
}

TEST_F(DynamicLauncher, RowsMayLieGigabytesApart) {
  constexpr int64_t kPitch = (int64_t{1} << 32) + 4096;
  void* memory =
      mmap(nullptr, 4 * kPitch, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  auto* bytes = static_cast<uint8_t*>(memory);
  uint8_t* last_row = bytes + 3 * kPitch;
  args.rows = 4;
  args.cols = 9;  // A whole chunk and a short one.
  args.x = {bytes, kPitch};
  args.q = {bytes + 1024, kPitch};
  args.scales = {bytes + 2048, kPitch};
  for (const int group_rows : {1, 4}) {
    reinterpret_cast<float*>(last_row)[0] = 127.0F * group_rows;
    reinterpret_cast<float*>(last_row)[8] = 4;
    args.group_rows = group_rows;
    ASSERT_EQ(lb_dynamic_quantize(&args, nullptr), LB_OK);
    EXPECT_EQ(std::exchange(last_row[1024], 0), 127);
    EXPECT_EQ(last_row[1024 + 8], 4 / group_rows);
    EXPECT_EQ(*reinterpret_cast<float*>((group_rows == 1 ? last_row : bytes) + 2048), group_rows);
  }
  munmap(memory, 4 * kPitch);
}

}  // namespace
