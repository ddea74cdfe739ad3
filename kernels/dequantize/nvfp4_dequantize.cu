// docs/reference/ops/nvfp4_quantize.md.
#include "kernels/dequantize/dequantize.h"
#include "lastbit/device/nvfp4.h"

namespace lb::ops::nvfp4_dequantize {

using namespace dequantize;

template <int To, bool Whole>
__global__ void __launch_bounds__(kThreads)
    along_rows(Problem problem, RowGrid<To, Whole> grid, const float* tensor_scale,
               lb_tensor_scale_is meaning) {
  await_earlier_kernels();
  expand_rows<kNvfp4Block, To, Whole>(problem, grid, Fp4{}, [&] {
    const float decode_scale = Nvfp4Quantizer({.tensor_scale_is = meaning}, *tensor_scale).decode_scale();
    return [decode_scale](uint32_t code) {
      float four[4];
      from_bytes(minifloat(LB_E4M3), {code}, four);
      return four[0] * decode_scale;
    };
  });
}

lb_status run(const lb_nvfp4_dequantize_args* given, lb_stream stream) {
  ArgumentCheck check("lb_nvfp4_dequantize");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  check.option("tensor_scale_is", args->tensor_scale_is, LB_TENSOR_SCALE_AMAX);
  check.input("tensor_scale", {args->tensor_scale, 0}, 1, 1, 32);
  const auto problem = checked_problem(check, *args, LB_E2M1, [&] {
    return ScaleMap(args->rows, args->cols * (kMxBlock / kNvfp4Block), LB_AXIS_ROWS, args->scale_layout);
  });
  if (!problem) return LB_INVALID_ARGUMENT;

  return with_variant(*problem, [&]<int To, bool Whole>() {
    return launch_over<along_rows<To, Whole>>(*problem, RowGrid<To, Whole>(args->rows, args->cols), stream,
                                              args->tensor_scale, args->tensor_scale_is);
  });
}

}  // namespace lb::ops::nvfp4_dequantize

lb_status lb_nvfp4_dequantize(const lb_nvfp4_dequantize_args* args, lb_stream stream) {
  return lb::ops::nvfp4_dequantize::run(args, stream);
}
