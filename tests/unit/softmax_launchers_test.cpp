// lb_softmax and lb_softmax_backward on the emulator: defaults, refusals, and addresses past 32 bits.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <cmath>
#include <functional>

#include "lastbit/kernels/softmax.h"

namespace {

using Four = std::array<float, 4>;

struct ForwardCall {
  Four x{3, 3, -INFINITY, 7};
  Four y{9, 9, 9, 9};
  lb_softmax_args args{.size = sizeof args,
                       .batch = 1,
                       .rows = 2,
                       .cols = 2,
                       .dtype = LB_F32,
                       .x = {x.data(), 0},
                       .y = {y.data(), 0}};
};

TEST(SoftmaxLaunchers, ZeroFieldsAreTheDefaultsAndYMayBeX) {
  ForwardCall call;
  call.args.y.data = call.x.data();
  ASSERT_EQ(lb_softmax(&call.args, nullptr), LB_OK);
  EXPECT_EQ(call.x, (Four{0.5, 0.5, 0, 1}));
}

TEST(SoftmaxLaunchers, ABadArgumentIsNamedAndNothingIsWritten) {
  using Args = lb_softmax_args;
  const std::pair<std::function<void(Args&)>, const char*> mistakes[] = {
      {[](Args& args) { args.size = 0; }, "size must be"},
      {[](Args& args) { args.batch = -1; }, "batch must be from 0"},
      {[](Args& args) { args.batch = args.rows = int64_t{1} << 40; }, "batch * rows must be"},
      {[](Args& args) { args.to = LB_E4M3; }, "to must be"},
      {[](Args& args) { args.scale = -1; }, "scale must be"},
      {[](Args& args) { args.scale = NAN; }, "scale must be"},
      {[](Args& args) { args.dropout = 1; }, "dropout must be"},
      {[](Args& args) { args.window_left = {0, 5}; }, "window_left must be"},
      {[](Args& args) { args.window_right = {1, -1}; }, "window_right must be"},
      {[](Args& args) { args.rng = static_cast<lb_rng>(2); }, "rng must be from 0 to 1"},
      {[](Args& args) { args.x.data = nullptr; }, "x must be given"},
      {[](Args& args) { args.lse = {args.y.data, 4}; }, "lse must be given a pitch"},
      {[](Args& args) { args.cols = 1 << 20; }, "scratch must be given"},
      {[](Args& args) {
         static std::array<std::uint64_t, 8> room;
         args.cols = 1 << 20;
         args.scratch = room.data();
         args.scratch_bytes = lb_softmax_scratch_bytes(&args) - 1;
       },
       "scratch_bytes must be"},
  };
  for (const auto& [spoil, message] : mistakes) {
    ForwardCall call;
    spoil(call.args);
    EXPECT_EQ(lb_softmax(&call.args, nullptr), LB_INVALID_ARGUMENT) << message;
    EXPECT_NE(std::string(lb_last_error()).find(message), std::string::npos) << lb_last_error();
    EXPECT_EQ(call.y, (Four{9, 9, 9, 9}));
  }
  EXPECT_EQ(lb_softmax(nullptr, nullptr), LB_INVALID_ARGUMENT);
  EXPECT_EQ(lb_softmax_scratch_bytes(nullptr), 0);
  const lb_softmax_backward_args no_tensors{
      .size = sizeof no_tensors, .batch = 1, .rows = 1, .cols = 1, .dtype = LB_F16};
  EXPECT_EQ(lb_softmax_backward(&no_tensors, nullptr), LB_INVALID_ARGUMENT);
  EXPECT_STREQ(lb_last_error(), "lb_softmax_backward: y must be given: its data is NULL");
}

TEST(SoftmaxLaunchers, RowsMayLieMoreThan32BitsApart) {
  constexpr int64_t kPitch = (int64_t{1} << 32) + 64;
  constexpr std::size_t kBytes = kPitch + 4096;
  void* memory =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  auto* first = static_cast<float*>(memory);
  float* second = first + kPitch / 4;
  // Each row holds x, y, dy and dx, two elements each.
  second[0] = second[1] = 5;
  first[1] = -INFINITY;
  second[4] = 4;
  ForwardCall call;
  call.args.x = {first, kPitch};
  call.args.y = {first + 2, kPitch};
  ASSERT_EQ(lb_softmax(&call.args, nullptr), LB_OK);
  const lb_softmax_backward_args backward{.size = sizeof backward,
                                          .batch = 2,
                                          .rows = 1,
                                          .cols = 2,
                                          .dtype = LB_F32,
                                          .y = {first + 2, kPitch},
                                          .dy = {first + 4, kPitch},
                                          .dx = {first + 6, kPitch}};
  ASSERT_EQ(lb_softmax_backward(&backward, nullptr), LB_OK);
  EXPECT_EQ((Four{first[2], first[3], first[6], first[7]}), (Four{1, 0, 0, 0}));
  EXPECT_EQ((Four{second[2], second[3], second[6], second[7]}), (Four{0.5, 0.5, 1, -1}));
  munmap(memory, kBytes);
}

}  // namespace
