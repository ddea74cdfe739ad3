#include "lastbit/kernels/pack_scales.h"
#include "kernels/plugin/adapter.h"

namespace lb::plugin {
namespace {

lb_status run(const CallView& call) {
  const lb_pack_scales_args args{
      .size = sizeof args,
      .batch = call.integer("batch"),
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .x = call.input("x"),
      .packed = call.output("packed"),
      .major = call.choice<lb_major>("major", {"k", "mn"}),
  };
  return lb_pack_scales(&args, call.raw().stream);
}

}  // namespace

extern const Adapter pack_scales_adapter{"pack_scales", run};

}  // namespace lb::plugin
