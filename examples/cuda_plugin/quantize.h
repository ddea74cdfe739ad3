#pragma once

#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

#include <cstdint>

struct QuantizeArgs {
  int64_t rows, cols;
  const __nv_bfloat16* x;
  int64_t x_stride;
  __nv_fp8_e4m3* q;
  int64_t q_stride;
  uint8_t* scales;
  int64_t scales_stride;
};

void quantize(const QuantizeArgs& args, cudaStream_t stream);
