#include "kernels/plugin/adapter.h"
#include "lastbit/kernels/mx.h"

namespace lb::plugin {
namespace {

lb_status run(const CallView& call) {
  const lb_mx_dequantize_args args{
      .size = sizeof args,
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .format = call.format("format"),
      .to = call.format("to"),
      .q = call.input("q"),
      .scales = call.input("scales"),
      .y = call.output("y"),
      .axis = call.choice<lb_axis>("axis", {"rows", "cols"}),
      .scale_layout = call.choice<lb_scale_layout>("scale_layout", {"plain", "padded", "swizzled"}),
  };
  return lb_mx_dequantize(&args, call.raw().stream);
}

}  // namespace

extern const Adapter mx_dequantize_adapter{"mx_dequantize", run};

}  // namespace lb::plugin
