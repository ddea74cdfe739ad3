// The typed C launchers, on the emulator: defaults, refusals, and addresses past 32 bits.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <cmath>
#include <functional>

#include "lastbit/kernels.h"

extern "C" lb_status cast_to_e4m3_from_c(const float* x, unsigned char* y, int64_t count);

namespace {

TEST(Launchers, WorkFromCWithDefaults) {
  const float x[] = {1.0625001F, 465, -0.0F};
  std::array<unsigned char, 3> y{};
  ASSERT_EQ(cast_to_e4m3_from_c(x, y.data(), 3), LB_OK);
  EXPECT_EQ(y, (std::array<unsigned char, 3>{0x39, 0x7E, 0x80}));
}

struct MxCall {
  std::array<float, 66> x{};
  std::array<unsigned char, 64> q{};
  std::array<unsigned char, 2> scales{};
  lb_mx_quantize_args args{.size = sizeof args,
                           .rows = 2,
                           .cols = 32,
                           .dtype = LB_F32,
                           .to = LB_E4M3,
                           .x = {x.data(), 0},
                           .q_rows = {q.data(), 0},
                           .scales_rows = {scales.data(), 0}};
};

TEST(Launchers, ABadArgumentIsNamedAndNothingIsWritten) {
  using Args = lb_mx_quantize_args;
  const std::pair<std::function<void(Args&)>, const char*> mistakes[] = {
      {[](Args& args) { args.size = 0; }, "size must be"},
      {[](Args& args) { args.rows = -1; }, "rows must be from 0"},
      {[](Args& args) { args.dtype = LB_E4M3; }, "dtype must be LB_F32, LB_BF16 or LB_F16"},
      {[](Args& args) { args.to = {}; }, "to must be an 8-, 6- or 4-bit element format"},
      {[](Args& args) { args.rule = static_cast<lb_scale_rule>(9); }, "rule must be from 0 to 3, not 9"},
      {[](Args& args) { args.scales_rows.data = nullptr; }, "scales_rows must be given"},
      {[](Args& args) { args.x.pitch = 130; }, "x must be aligned to its element"},
      {[](Args& args) { args.q_rows.pitch = 31; }, "q_rows must be given a pitch of at least"},
      {[](Args& args) { args.rows = args.cols = int64_t{1} << 40; }, "x must be smaller than"},
  };
  for (const auto& [mistake, words] : mistakes) {
    MxCall call;
    call.x.fill(1);
    mistake(call.args);
    EXPECT_EQ(lb_mx_quantize(&call.args, nullptr), LB_INVALID_ARGUMENT) << words;
    EXPECT_NE(std::string(lb_last_error()).find(std::string("lb_mx_quantize: ") + words), std::string::npos)
        << lb_last_error();
    EXPECT_EQ(call.q, MxCall().q);
  }
  EXPECT_EQ(lb_cast(nullptr, nullptr), LB_INVALID_ARGUMENT);
  const lb_cast_args narrow_to_narrow{.size = sizeof narrow_to_narrow, .dtype = LB_E4M3, .to = LB_E5M2};
  EXPECT_EQ(lb_cast(&narrow_to_narrow, nullptr), LB_INVALID_ARGUMENT);
}

TEST(Launchers, Nvfp4NamesABadArgumentAndDefaultsToTorchao) {
  using Args = lb_nvfp4_quantize_args;
  const float x[] = {12, -3, 1, 0, 0, 0};
  const float tensor_scale = 2;
  std::array<unsigned char, 4> q{};
  std::array<unsigned char, 2> scales{};
  const Args good{sizeof good, 2, 3, LB_F32, {x, 0}, &tensor_scale, {q.data(), 0}, {scales.data(), 0}};
  const std::pair<std::function<void(Args&)>, const char*> mistakes[] = {
      {[](Args& args) { args.tensor_scale = nullptr; }, "lb_nvfp4_quantize: tensor_scale must be given"},
      {[](Args& args) { args.dtype = LB_E2M1; }, "dtype must be LB_F32"},
      {[](Args& args) { args.q.pitch = 1; }, "q must be given a pitch of at least"},
      {[](Args& args) { args.recipe.apply = static_cast<lb_nvfp4_apply>(2); }, "apply must be from 0 to 1"},
  };
  for (const auto& [mistake, words] : mistakes) {
    Args args = good;
    mistake(args);
    EXPECT_EQ(lb_nvfp4_quantize(&args, nullptr), LB_INVALID_ARGUMENT) << words;
    EXPECT_NE(std::string(lb_last_error()).find(words), std::string::npos) << lb_last_error();
  }
  EXPECT_EQ(q, decltype(q){});
  ASSERT_EQ(lb_nvfp4_quantize(&good, nullptr), LB_OK);
  EXPECT_EQ(q, (decltype(q){0xB7, 0x01, 0, 0}));
  EXPECT_EQ(scales, (decltype(scales){0x38, 0x08}));
  EXPECT_EQ(lb_nvfp4_scales_shape(2, 65, LB_SCALES_PLAIN).cols, 5);
  EXPECT_EQ(lb_nvfp4_scales_shape(2, 65, LB_SCALES_SWIZZLED).cols, 128 * 8);
}

TEST(Launchers, Nvfp4GivesAnInfTheLargestScaleUnderAnyTensorScale) {
  const float x = INFINITY;
  for (const float tensor_scale : {0x1p-149F, 1.0F, 0x1p127F}) {
    unsigned char q = 0;
    unsigned char scale = 0;
    lb_nvfp4_quantize_args args{sizeof args, 1, 1, LB_F32, {&x, 0}, &tensor_scale, {&q, 0}, {&scale, 0}};
    args.recipe = {.tensor_scale_is = LB_TENSOR_SCALE_ENCODE,
                   .scale_by = LB_NVFP4_FOLDED,
                   .nonfinite = LB_NONFINITE_SKIP};
    ASSERT_EQ(lb_nvfp4_quantize(&args, nullptr), LB_OK);
    EXPECT_EQ(scale, 0x7E) << tensor_scale;
  }
}

TEST(Launchers, GluNamesABadArgumentAndDefaultsToRowsOfE4m3) {
  using Args = lb_glu_quantize_args;
  // The halves of one tensor. silu(x) is x in f32 from 17 on.
  const float both[] = {64, 32, 14, -1};
  std::array<unsigned char, 2> q{};
  float scale = 0;
  const Args good{sizeof good, 1, 2, LB_F32, {both, 16}, {both + 2, 16}, {q.data(), 0}, {&scale, 0}};
  const std::pair<std::function<void(Args&)>, const char*> mistakes[] = {
      {[](Args& args) { args.up.data = nullptr; }, "lb_glu_quantize: up must be given"},
      {[](Args& args) { args.act = static_cast<lb_glu>(4); }, "act must be from 0 to 3"},
      {[](Args& args) { args.cols = 1 << 20; }, "scratch_bytes must be at least"},
      {[](Args& args) { args.quantizer.scheme = static_cast<lb_scheme>(3); }, "scheme must be from 0 to 2"},
      {[](Args& args) { args.quantizer.group = 48; }, "group must be a power of two"},
      {[](Args& args) { args.quantizer.to = LB_E2M3; }, "to must be int8, an FP8 format or e2m1"},
      {[](Args& args) { args.quantizer.amax_ceiling = -1; }, "amax_ceiling must be finite"},
      {[](Args& args) { args.quantizer.ties = static_cast<lb_ties>(2); }, "ties must be from 0 to 1"},
      {[](Args& args) { args.quantizer = {LB_SCHEME_MX, LB_INT8}; }, "to must be an 8-, 6- or 4-bit"},
  };
  for (const auto& [mistake, words] : mistakes) {
    Args args = good;
    mistake(args);
    EXPECT_EQ(lb_glu_quantize(&args, nullptr), LB_INVALID_ARGUMENT) << words;
    EXPECT_NE(std::string(lb_last_error()).find(words), std::string::npos) << lb_last_error();
  }
  EXPECT_EQ(q, decltype(q){});
  ASSERT_EQ(lb_glu_quantize(&good, nullptr), LB_OK);
  EXPECT_EQ(q, (decltype(q){0x7E, 0xD8}));
  EXPECT_EQ(scale, 2);
}

TEST(Launchers, AnEmptyTensorNeedsNoData) {
  const lb_mx_quantize_args args{.size = sizeof args, .rows = 0, .cols = 64, .dtype = LB_BF16, .to = LB_E2M1};
  EXPECT_EQ(lb_mx_quantize(&args, nullptr), LB_OK);
}

TEST(Launchers, RowsMayLieGigabytesApart) {
  constexpr int64_t kPitch = (int64_t{1} << 32) + 4096;
  void* memory =
      mmap(nullptr, 2 * kPitch, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  auto* bytes = static_cast<unsigned char*>(memory);
  *reinterpret_cast<float*>(bytes + kPitch) = 448;
  MxCall call;
  call.args.x = {bytes, kPitch};
  call.args.q_rows = {bytes + 1024, kPitch};
  call.args.scales_rows = {bytes + 2048, kPitch};
  ASSERT_EQ(lb_mx_quantize(&call.args, nullptr), LB_OK);
  EXPECT_EQ(bytes[kPitch + 1024], 0x7E);
  EXPECT_EQ(bytes[kPitch + 2048], 127);
  munmap(memory, 2 * kPitch);
}

}  // namespace
