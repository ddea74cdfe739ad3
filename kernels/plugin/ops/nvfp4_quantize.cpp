#include "kernels/plugin/quantizer.h"
#include "lastbit/kernels/nvfp4.h"

namespace lb::plugin {
namespace {

lb_status run(const CallView& call) {
  const lb_nvfp4_quantize_args args{
      .size = sizeof args,
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .dtype = call.format("dtype"),
      .x = call.input("x"),
      .tensor_scale = static_cast<const float*>(call.input("tensor_scale").data),
      .q = call.output("q"),
      .scales = call.output("scales"),
      .scale_layout = call.choice<lb_scale_layout>("scale_layout", {"plain", "padded", "swizzled"}),
      .recipe =
          {
              .tensor_scale_is =
                  call.choice<lb_tensor_scale_is>("tensor_scale_is", {"decode", "encode", "amax"}),
              .scale_by = call.choice<lb_nvfp4_scale_by>("scale_by", {"divide", "multiply", "folded"}),
              .min_scale = call.choice<lb_min_scale>("min_scale", {"normal", "subnormal", "zero"}),
              .apply = call.choice<lb_nvfp4_apply>("apply", {"ratio", "reciprocal"}),
              .nonfinite = call.choice<lb_nonfinite>("nonfinite", {"poison", "skip"}),
          },
      .ties = ties_of(call),
  };
  return lb_nvfp4_quantize(&args, call.raw().stream);
}

}  // namespace

extern const Adapter nvfp4_quantize_adapter{"nvfp4_quantize", run};

}  // namespace lb::plugin
