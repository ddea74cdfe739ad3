#include "kernels/plugin/adapter.h"
#include "lastbit/kernels/nvfp4.h"

namespace lb::plugin {
namespace {

lb_status run(const CallView& call) {
  const lb_nvfp4_dequantize_args args{
      .size = sizeof args,
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .to = call.format("to"),
      .q = call.input("q"),
      .scales = call.input("scales"),
      .tensor_scale = static_cast<const float*>(call.input("tensor_scale").data),
      .y = call.output("y"),
      .scale_layout = call.choice<lb_scale_layout>("scale_layout", {"plain", "padded", "swizzled"}),
      .tensor_scale_is = call.choice<lb_tensor_scale_is>("tensor_scale_is", {"decode", "encode", "amax"}),
  };
  return lb_nvfp4_dequantize(&args, call.raw().stream);
}

}  // namespace

extern const Adapter nvfp4_dequantize_adapter{"nvfp4_dequantize", run};

}  // namespace lb::plugin
