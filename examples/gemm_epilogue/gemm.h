#pragma once

#include "lastbit/kernels/dynamic_quantize.h"

// Each row of the product gets one scale for this many columns.
inline constexpr int kGemmGroup = 128;

// The product of a [m, k] and the transpose of b [n, k], quantized without ever reaching memory as f32.
struct QuantizedGemm {
  int m, n, k;
  const float* a;
  const float* b;
  uint8_t* q;       // [m, n]
  uint8_t* scales;  // [m, ceil(n / kGemmGroup)] of recipe.scale_type
  lb_dynamic_recipe recipe;
};

void launch_quantized_gemm(const QuantizedGemm& gemm);
