#include "lastbit/kernels/softmax.h"

#include "kernels/plugin/adapter.h"

namespace lb::plugin {
namespace {

lb_window window(int64_t columns) { return columns < 0 ? lb_window{} : lb_window{1, columns}; }

lb_softmax_args arguments(const CallView& call) {
  return {
      .size = sizeof(lb_softmax_args),
      .batch = call.integer("batch"),
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .dtype = call.format("dtype"),
      .to = call.format("to"),
      .x = call.input("x"),
      .lengths = static_cast<const int32_t*>(call.input("lengths").data),
      .mask = call.input("mask"),
      .y = call.output("y"),
      .lse = call.output("lse"),
      .scale = call.real("scale"),
      .causal = call.on("causal") ? 1 : 0,
      .align = call.choice<lb_align>("align", {"top_left", "bottom_right"}),
      .window_left = window(call.integer("window_left")),
      .window_right = window(call.integer("window_right")),
      .dropout = call.real("dropout"),
      .seed = static_cast<uint64_t>(call.integer("seed")),
      .offset = static_cast<uint64_t>(call.integer("offset")),
      .rng = call.is("rng", "flash2") ? LB_RNG_FLASH2 : LB_RNG_PHILOX,  // Any generator does for `unknown`.
      .dropped = call.choice<lb_dropped>("dropped", {"zero", "sign"}),
      .empty_row = call.choice<lb_empty_row>("empty_row", {"zero", "nan"}),
      .math = call.choice<lb_math>("math", {"exact", "fast"}),
      .scratch = call.raw().scratch,
      .scratch_bytes = call.raw().scratch_bytes,
  };
}

lb_status run(const CallView& call) {
  const lb_softmax_args args = arguments(call);
  return lb_softmax(&args, call.raw().stream);
}

std::size_t scratch_bytes(const CallView& call) {
  const lb_softmax_args args = arguments(call);
  return lb_softmax_scratch_bytes(&args);
}

}  // namespace

extern const Adapter softmax_adapter{"softmax", run, scratch_bytes, "y=x"};

}  // namespace lb::plugin
