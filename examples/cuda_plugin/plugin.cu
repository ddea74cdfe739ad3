#include <lastbit/wrap.h>

#include "quantize.h"

LASTBIT_KERNEL(mx_quantize, call) {
  call.require("dtype", "bf16");
  call.require("to", "e4m3");
  const auto x = call.tensor<const __nv_bfloat16>("x");
  const auto q = call.tensor<__nv_fp8_e4m3>("q_rows");
  const auto scales = call.tensor<uint8_t>("scales_rows");
  quantize({x.rows, x.cols, x.data, x.stride, q.data, q.stride, scales.data, scales.stride}, call.stream());
}
