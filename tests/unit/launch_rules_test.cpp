// What every launcher promises its caller, whatever the op.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <vector>

#include "kernels/common/per_device.h"
#include "lastbit/kernels.h"

namespace {

// A caller that was compiled against `size` bytes, after which its memory holds anything.
template <class Args>
void expect_released(lb_status (*launcher)(const Args*, lb_stream), Args args, size_t size) {
  args.size = size;
  std::memset(reinterpret_cast<char*>(&args) + size, 0xFF, sizeof args - size);
  EXPECT_EQ(launcher(&args, nullptr), LB_OK) << lb_last_error();
  for (const size_t wrong : {size - 8, size + 1, sizeof args + 8}) {
    args.size = wrong;
    EXPECT_EQ(launcher(&args, nullptr), LB_INVALID_ARGUMENT) << wrong;
  }
}

// These numbers never change. A struct that grows lists its old size in kEarlierSizes.
TEST(LaunchRules, EveryReleasedSizeIsAccepted) {
  const float one = 1;
  expect_released(lb_cast, {.dtype = LB_F32, .to = LB_F32}, 72);
  expect_released(lb_dynamic_quantize, {.dtype = LB_F32}, 168);
  expect_released(lb_mx_quantize, {.dtype = LB_F32, .to = LB_E4M3}, 200);
  expect_released(lb_mx_dequantize, {.format = LB_E4M3, .to = LB_F32}, 88);
  expect_released(lb_nvfp4_quantize, {.dtype = LB_F32, .tensor_scale = &one}, 112);
  expect_released(lb_pack_scales, {}, 72);
  expect_released(lb_pack_scales_grouped, {}, 80);
  expect_released(lb_softmax, {.dtype = LB_F32}, 216);
  expect_released(lb_softmax_backward, {.dtype = LB_F32}, 136);
  expect_released(lb_transpose, {.element_bytes = 1}, 72);
  EXPECT_EQ(sizeof(lb_dynamic_recipe), 44);
  EXPECT_EQ(sizeof(lb_nvfp4_recipe), 20);
}

// The tensors are far larger than their memory, which a refused call never touches.
class TooLargeAGrid : public testing::Test {
 protected:
  void expect_refused(lb_status status) const {
    EXPECT_EQ(status, LB_INVALID_ARGUMENT);
    EXPECT_STREQ(lb_last_error(), "the tensor needs more than 2^31 - 1 thread blocks");
    EXPECT_EQ(memory, std::vector<float>(memory.size(), -1));
  }

  std::vector<float> memory = std::vector<float>(4096, -1);
  float* data = memory.data();
  lb_input in{data, 0};
  lb_output out{data, 0};
};

TEST_F(TooLargeAGrid, LeavesAmaxAlone) {
  lb_mx_quantize_args args{sizeof args, 1 << 24, 1 << 24, LB_F32, LB_E4M3, in, out, out, out, out};
  args.amax = data;
  for (const lb_axis axis : {LB_AXIS_ROWS, LB_AXIS_COLS}) {
    args.axis = axis;
    expect_refused(lb_mx_quantize(&args, nullptr));
  }
  // Only the last kernel's grid is too large.
  args.rows = 0;
  args.cols = int64_t{1} << 40;
  args.dbias = data;
  expect_refused(lb_mx_quantize(&args, nullptr));
}

TEST_F(TooLargeAGrid, LeavesScratchAlone) {
  const lb_softmax_args softmax{.size = sizeof softmax,
                                .batch = 1,
                                .rows = 1 << 22,
                                .cols = 1 << 30,
                                .dtype = LB_F32,
                                .x = in,
                                .y = out,
                                .scratch = data,
                                .scratch_bytes = SIZE_MAX};
  expect_refused(lb_softmax(&softmax, nullptr));
  const lb_dynamic_quantize_args quantize{.size = sizeof quantize,
                                          .rows = 1 << 20,
                                          .cols = 1 << 30,
                                          .dtype = LB_F32,
                                          .x = in,
                                          .q = out,
                                          .scales = out,
                                          .scratch = data,
                                          .scratch_bytes = SIZE_MAX};
  expect_refused(lb_dynamic_quantize(&quantize, nullptr));
}

// Any store, even of the value that was there, could undo the maximum of a call on another stream.
TEST(LaunchRules, AnAmaxThatDoesNotChangeIsNotStored) {
  auto* amax = static_cast<float*>(
      mmap(nullptr, sizeof(float), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_NE(amax, MAP_FAILED);
  const float x = -3;
  unsigned char q = 0;
  unsigned char scale = 0;
  lb_mx_quantize_args args{sizeof args, 1, 1, LB_F32, LB_E4M3, {&x, 0}, {&q, 0}, {&scale, 0}};
  args.amax = amax;
  *amax = -5;
  ASSERT_EQ(lb_mx_quantize(&args, nullptr), LB_OK);
  EXPECT_EQ(*amax, 3);
  ASSERT_EQ(mprotect(amax, sizeof(float), PROT_READ), 0);
  EXPECT_EQ(lb_mx_quantize(&args, nullptr), LB_OK);
  munmap(amax, sizeof(float));
}

TEST(LaunchRules, AlternatingGpusAreEachAskedOnce) {
  lb::PerDeviceFlag flag;
  std::vector<int> asked;
  for (const int device : {0, 1, 0, 1, 1000, 0}) {
    const auto ask = [&] {
      asked.push_back(device);
      return device > 0;
    };
    EXPECT_EQ(flag.get(device, ask), device > 0);
  }
  EXPECT_EQ(asked, (std::vector{0, 1, 1000}));
}

}  // namespace
