// The GPUs' approximate instructions, for math=fast, and the exact reciprocal that is built on one.
#pragma once

#include "lastbit/device/simt.h"

namespace lb {

inline constexpr float kLog2E = 0x1.715476p0F;

// Within 2 ulp. A subnormal result may be flushed to zero.
LB_DEVICE float approximate_exp2(float value) {
#if LB_PTX_ARCH >= 800
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return exp2f(value);
#endif
}

// Within 1 ulp. Subnormals may be flushed to zero.
LB_DEVICE float approximate_reciprocal(float value) {
#if LB_PTX_ARCH >= 800
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return 1 / value;
#endif
}

// Within 2 ulp, for a normal value.
LB_DEVICE float approximate_rsqrt(float value) {
#if LB_PTX_ARCH >= 800
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return 1 / sqrtf(value);
#endif
}

// 1 / value, correctly rounded, for a value from 2^-120 to 2^120. These are the instructions that nvcc itself
// emits, without its branch to the slow path for extreme values.
LB_DEVICE float exact_reciprocal(float value) {
#if LB_PTX_ARCH >= 800
  const float guess = approximate_reciprocal(value);
  return fmaf(guess, fmaf(-value, guess, 1), guess);
#else
  return 1 / value;
#endif
}

// fl(value / divisor), given fl(1 / divisor): Markstein's correction by the exact remainder. The remainder
// must not underflow, which holds for |value| >= 2^-100. Its sign is chosen so that -0 stays -0.
LB_DEVICE float divide_by_reciprocal(float value, float divisor, float reciprocal) {
  const float estimate = value * reciprocal;
  return fmaf(-fmaf(estimate, divisor, -value), reciprocal, estimate);
}

}  // namespace lb
