#include <lastbit/gtest.h>

TEST(Quantize, OnTheEmulator) {
  EXPECT_KERNEL_PASSES(quantize, "mx_quantize preset=ocp dtype=bf16 --cases 200");
}
TEST(Quantize, OnTheGpu) { EXPECT_KERNEL_PASSES_ON_GPU(quantize, "mx_quantize preset=ocp dtype=bf16"); }
