#include "kernels/plugin/quantizer.h"

namespace lb::plugin {
namespace {

lb_glu_quantize_args arguments(const CallView& call) {
  return {
      .size = sizeof(lb_glu_quantize_args),
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .dtype = call.format("dtype"),
      .x = call.input("x"),
      .up = call.input("up"),
      .q = codes_of(call),
      .scales = call.output("scales"),
      .act = call.choice<lb_glu>("act", {"silu", "gelu", "gelu_erf", "relu"}),
      .math = call.choice<lb_math>("math", {"exact", "fast"}),
      .quantizer = quantizer_of(call),
      .scratch = call.raw().scratch,
      .scratch_bytes = call.raw().scratch_bytes,
  };
}

lb_status run(const CallView& call) {
  const lb_glu_quantize_args args = arguments(call);
  return lb_glu_quantize(&args, call.raw().stream);
}

std::size_t scratch_bytes(const CallView& call) {
  const lb_glu_quantize_args args = arguments(call);
  return lb_glu_quantize_scratch_bytes(&args);
}

}  // namespace

extern const Adapter glu_quantize_adapter{"glu_quantize", run, scratch_bytes};

}  // namespace lb::plugin
