// lb_norm_quantize on the emulator: refusals, scratch space, and a residual in place.
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "emulator/source/emulator.h"
#include "lastbit/kernels/fused.h"

namespace {

class NormLauncher : public testing::Test {
 protected:
  void SetUp() override { lb::emu::reset(32, 0); }

  // Two rows in which x + residual is 4, so that y is the weight.
  lb_norm_quantize_args call_of(int64_t cols) {
    x.assign(2 * cols, 1);
    residual.assign(2 * cols, 3);
    weight.assign(cols, 5);
    y.assign(2 * cols, 0);
    return {.size = sizeof(lb_norm_quantize_args),
            .rows = 2,
            .cols = cols,
            .dtype = LB_F32,
            .x = {x.data(), 0},
            .weight = weight.data(),
            .residual = {residual.data(), 0},
            .residual_out = {residual.data(), 0},
            .q = {y.data(), 0},
            .eps = 0x1p-100F,
            .quantizer = {.scheme = LB_SCHEME_NONE}};
  }

  std::vector<float> x;
  std::vector<float> residual;
  std::vector<float> weight;
  std::vector<float> y;
};

// A long row is read several times, and only the last reader may store the sum.
TEST_F(NormLauncher, TheResidualMayBeUpdatedInPlace) {
  for (const int64_t cols : {64, 20'000}) {
    lb_norm_quantize_args args = call_of(cols);
    args.scratch_bytes = lb_norm_quantize_scratch_bytes(&args);
    EXPECT_EQ(args.scratch_bytes == 0, cols == 64);
    std::vector<uint64_t> scratch(args.scratch_bytes / 8, ~uint64_t{0});
    args.scratch = scratch.data();
    ASSERT_EQ(lb_norm_quantize(&args, nullptr), LB_OK) << lb_last_error();
    EXPECT_EQ(std::ranges::count(residual, 4.0F), 2 * cols);
    EXPECT_EQ(std::ranges::count(y, 5.0F), 2 * cols);
  }
}

TEST_F(NormLauncher, ABadArgumentIsNamedAndNothingIsWritten) {
  using NormArgs = lb_norm_quantize_args;
  const std::pair<std::function<void(NormArgs&)>, const char*> mistakes[] = {
      {[](NormArgs& bad) { bad.dtype = LB_E4M3; }, "dtype must be"},
      {[](NormArgs& bad) { bad.eps = -1; }, "eps must be"},
      {[](NormArgs& bad) { bad.weight = nullptr; }, "weight must be given"},
      {[](NormArgs& bad) { bad.residual_out.data = nullptr; }, "residual_out must be given"},
      {[](NormArgs& bad) { bad.cols = 1 << 20; }, "scratch_bytes must be at least"},
      {[](NormArgs& bad) { bad.quantizer = {.group = 48}; }, "group must be a power of two"},
  };
  for (const auto& [mistake, words] : mistakes) {
    NormArgs bad = call_of(8);
    mistake(bad);
    EXPECT_EQ(lb_norm_quantize(&bad, nullptr), LB_INVALID_ARGUMENT) << words;
    EXPECT_NE(std::string(lb_last_error()).find(words), std::string::npos) << lb_last_error();
    EXPECT_EQ(std::ranges::count(residual, 3.0F) + std::ranges::count(y, 0.0F), 32);
  }
}

}  // namespace
