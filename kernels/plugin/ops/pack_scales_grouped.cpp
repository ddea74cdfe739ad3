#include "kernels/plugin/adapter.h"
#include "lastbit/kernels/pack_scales.h"

namespace lb::plugin {
namespace {

lb_status run(const CallView& call) {
  const lb_pack_scales_grouped_args args{
      .size = sizeof args,
      .batch = call.integer("batch"),
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      // The parameter of this name may be -1, and the tensor always has the count.
      .packed_rows = lb_find_tensor(&call.raw(), "packed")->rows,
      .x = call.input("x"),
      .ks = static_cast<const int32_t*>(call.input("ks").data),
      .packed = call.output("packed"),
      .group = call.integer("group"),
  };
  return lb_pack_scales_grouped(&args, call.raw().stream);
}

}  // namespace

extern const Adapter pack_scales_grouped_adapter{"pack_scales_grouped", run};

}  // namespace lb::plugin
