#include "kernels/plugin/quantizer.h"

namespace lb::plugin {
namespace {

lb_norm_quantize_args arguments(const CallView& call) {
  return {
      .size = sizeof(lb_norm_quantize_args),
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .dtype = call.format("dtype"),
      .x = call.input("x"),
      .weight = call.input("weight").data,
      .bias = call.input("bias").data,
      .residual = call.input("residual"),
      .residual_out = call.output("residual_out"),
      .q = codes_of(call),
      .scales = call.output("scales"),
      .norm = call.choice<lb_norm>("norm", {"rms", "layer"}),
      .eps = call.real("eps"),
      .math = call.choice<lb_math>("math", {"exact", "fast"}),
      .quantizer = quantizer_of(call),
      .scratch = call.raw().scratch,
      .scratch_bytes = call.raw().scratch_bytes,
  };
}

lb_status run(const CallView& call) {
  const lb_norm_quantize_args args = arguments(call);
  return lb_norm_quantize(&args, call.raw().stream);
}

std::size_t scratch_bytes(const CallView& call) {
  const lb_norm_quantize_args args = arguments(call);
  return lb_norm_quantize_scratch_bytes(&args);
}

}  // namespace

extern const Adapter norm_quantize_adapter{"norm_quantize", run, scratch_bytes, "residual_out=residual"};

}  // namespace lb::plugin
