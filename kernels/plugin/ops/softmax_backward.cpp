#include "kernels/plugin/adapter.h"
#include "lastbit/kernels/softmax.h"

namespace lb::plugin {
namespace {

lb_softmax_backward_args arguments(const CallView& call) {
  return {
      .size = sizeof(lb_softmax_backward_args),
      .batch = call.integer("batch"),
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .dtype = call.format("dtype"),
      .y = call.input("y"),
      .dy = call.input("dy"),
      .dp_sum = call.input("dp_sum"),
      .dx = call.output("dx"),
      .scale = call.real("scale"),
      .dropout = call.real("dropout"),
      .math = call.choice<lb_math>("math", {"exact", "fast"}),
      .scratch = call.raw().scratch,
      .scratch_bytes = call.raw().scratch_bytes,
  };
}

lb_status run(const CallView& call) {
  const lb_softmax_backward_args args = arguments(call);
  return lb_softmax_backward(&args, call.raw().stream);
}

std::size_t scratch_bytes(const CallView& call) {
  const lb_softmax_backward_args args = arguments(call);
  return lb_softmax_backward_scratch_bytes(&args);
}

}  // namespace

extern const Adapter softmax_backward_adapter{"softmax_backward", run, scratch_bytes};

}  // namespace lb::plugin
