#include "lastbit/kernels/dynamic_quantize.h"
#include "kernels/plugin/quantizer.h"

namespace lb::plugin {
namespace {

lb_dynamic_quantize_args arguments(const CallView& call) {
  const int64_t group_rows = call.integer("group_rows");
  return {
      .size = sizeof(lb_dynamic_quantize_args),
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .group_rows = group_rows == 0 ? LB_ALL_ROWS : group_rows,
      .group = call.integer("group"),
      .dtype = call.format("dtype"),
      .x = call.input("x"),
      .smooth = call.input("smooth").data,
      .q = call.output("q"),
      .scales = call.output("scales"),
      .recipe =
          {
              .to =
                  call.is("to", "int8") ? LB_DYNAMIC_INT8 : static_cast<lb_dynamic_format>(call.format("to")),
              .qmax = call.real("qmax"),
              .amax_floor = call.real("amax_floor"),
              .scale_floor = call.real("scale_floor"),
              .scale_by = call.choice<lb_scale_by>("scale_by", {"divide", "reciprocal"}),
              .pow2 = call.on("pow2") ? 1 : 0,
              .scale_type = call.format("scale_type"),
              .apply = call.choice<lb_apply>("apply", {"divide", "reciprocal", "inverse"}),
              .round = call.choice<lb_int_round>("round", {"nearest", "truncate"}),
              .nonfinite = call.choice<lb_nonfinite>("nonfinite", {"poison", "skip"}),
              .math = call.choice<lb_math>("math", {"exact", "fast"}),
          },
      .scratch = call.raw().scratch,
      .scratch_bytes = call.raw().scratch_bytes,
      .ties = ties_of(call),
      .smooth_type = call.format("smooth_type"),
      .amax_ceiling = call.real("amax_ceiling"),
      .round_scale = call.on("round_scale") ? 1 : 0,
  };
}

lb_status run(const CallView& call) {
  const lb_dynamic_quantize_args args = arguments(call);
  return lb_dynamic_quantize(&args, call.raw().stream);
}

std::size_t scratch_bytes(const CallView& call) {
  const lb_dynamic_quantize_args args = arguments(call);
  return lb_dynamic_quantize_scratch_bytes(&args);
}

}  // namespace

extern const Adapter dynamic_quantize_adapter{"dynamic_quantize", run, scratch_bytes};

}  // namespace lb::plugin
