// FP4 codes of scaled values, in a third fewer instructions than Fp4 takes for any value.
#pragma once

#include "lastbit/device/chunk_arrays.h"

namespace lb {

// For magnitudes under 7. The code of t is then the least of 2t, t + 2 and t / 2 + 4, each rounded to a whole
// number by adding 2^23.
struct Fp4UnderSeven {
  static constexpr int kBits = 4;

  LB_DEVICE Packed<4> pack(const Floats& values) const {
    constexpr float kWhole = 0x1p23F;
    uint32_t codes = 0;
    uint32_t excess = 0;
#pragma unroll
    for (int i = kChunk - 1; i >= 0; --i) {
      const float t = fabsf(values[i]);
      const uint32_t code = lesser(lesser(bits_of(fmaf(t, 2, kWhole)), bits_of(t + (kWhole + 2))),
                                   bits_of(fmaf(t, 0.5F, kWhole + 4)));
      codes = __funnelshift_r(bits_of(values[i]), codes, 31) * 8 + code;
      excess = excess * 16 + bits_of(kWhole);
    }
    return {{codes - excess}};
  }
};

// Clamps a product to +-6, and turns a NaN into +6. On NVIDIA's GPUs, a product that is NaN is positive.
LB_DEVICE float saturate_for_fp4(float product) {
#if LB_PTX_ARCH >= 860
  asm("min.xorsign.abs.f32 %0, %0, %1;" : "+f"(product) : "f"(6.0F));
  return product;
#else
  return fmaxf(at_most(product, 6), -6);
#endif
}

}  // namespace lb
