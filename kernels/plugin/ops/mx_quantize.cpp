#include "kernels/plugin/adapter.h"
#include "lastbit/kernels/mx.h"

namespace lb::plugin {
namespace {

lb_status run(const CallView& call) {
  const lb_mx_quantize_args args{
      .size = sizeof args,
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .dtype = call.format("dtype"),
      .to = call.format("to"),
      .x = call.input("x"),
      .q_rows = call.output("q_rows"),
      .scales_rows = call.output("scales_rows"),
      .rule = call.choice<lb_scale_rule>("rule", {"rceil", "floor", "ceil", "even"}),
      .nonfinite = call.choice<lb_nonfinite>("nonfinite", {"poison", "skip"}),
      .zero_scale = call.choice<lb_zero_scale>("zero_scale", {"exact", "one"}),
  };
  return lb_mx_quantize(&args, call.raw().stream);
}

}  // namespace

extern const Adapter mx_quantize_adapter{"mx_quantize", run};

}  // namespace lb::plugin
