#include "lastbit/kernels/transpose.h"
#include "kernels/plugin/adapter.h"

namespace lb::plugin {
namespace {

int element_bytes(const CallView& call) {
  if (call.choice<int>("dtype", {"f32", "int32", "u32"}) >= 0) return 4;
  return call.choice<int>("dtype", {"bf16", "f16", "int16", "u16"}) >= 0 ? 2 : 1;
}

lb_status run(const CallView& call) {
  const lb_transpose_args args{
      .size = sizeof args,
      .batch = call.integer("batch"),
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .element_bytes = element_bytes(call),
      .x = call.input("x"),
      .y = call.output("y"),
  };
  return lb_transpose(&args, call.raw().stream);
}

}  // namespace

extern const Adapter transpose_adapter{"transpose", run};

}  // namespace lb::plugin
