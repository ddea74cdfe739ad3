#include "kernels/plugin/quantizer.h"
#include "lastbit/kernels/mx.h"

namespace lb::plugin {
namespace {

lb_mx_quantize_args arguments(const CallView& call) {
  return {
      .size = sizeof(lb_mx_quantize_args),
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .dtype = call.format("dtype"),
      .to = call.format("to"),
      .x = call.input("x"),
      .q_rows = call.output("q_rows"),
      .scales_rows = call.output("scales_rows"),
      .q_cols = call.output("q_cols"),
      .scales_cols = call.output("scales_cols"),
      .axis = call.choice<lb_axis>("axis", {"rows", "cols", "both"}),
      .rule = call.choice<lb_scale_rule>("rule", {"rceil", "floor", "ceil", "even"}),
      .nonfinite = call.choice<lb_nonfinite>("nonfinite", {"poison", "skip"}),
      .zero_scale = call.choice<lb_zero_scale>("zero_scale", {"exact", "one"}),
      .scale_layout = call.choice<lb_scale_layout>("scale_layout", {"plain", "padded", "swizzled"}),
      .act = call.choice<lb_activation>("act", {"none", "gelu", "qgelu", "silu", "relu", "srelu"}),
      .math = call.choice<lb_math>("math", {"exact", "fast"}),
      .backward = call.on("backward") ? 1 : 0,
      .grad = call.input("grad"),
      .dbias = static_cast<float*>(call.output("dbias").data),
      .amax = static_cast<float*>(call.output("amax").data),
      .noop = static_cast<const float*>(call.input("noop").data),
      .scratch = call.raw().scratch,
      .scratch_bytes = call.raw().scratch_bytes,
      .ties = ties_of(call),
      .amax_floor = call.real("amax_floor"),
  };
}

lb_status run(const CallView& call) {
  const lb_mx_quantize_args args = arguments(call);
  return lb_mx_quantize(&args, call.raw().stream);
}

std::size_t scratch_bytes(const CallView& call) {
  const lb_mx_quantize_args args = arguments(call);
  return call.on("dbias") ? lb_mx_quantize_scratch_bytes(&args) : 0;
}

}  // namespace

extern const Adapter mx_quantize_adapter{"mx_quantize", run, scratch_bytes};

}  // namespace lb::plugin
