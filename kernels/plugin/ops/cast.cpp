#include "lastbit/kernels/cast.h"
#include "kernels/plugin/quantizer.h"

namespace lb::plugin {
namespace {

lb_status run(const CallView& call) {
  const lb_cast_args args{
      .size = sizeof args,
      .rows = call.integer("rows"),
      .cols = call.integer("cols"),
      .dtype = call.format("dtype"),
      .to = call.format("to"),
      .x = call.input("x"),
      .y = call.output("y"),
      .overflow = call.choice<lb_overflow>("overflow", {"", "saturate", "special"}),
      .round = call.choice<lb_e8m0_round>("round", {"up", "down", "nearest"}),
      .ties = ties_of(call),
  };
  return lb_cast(&args, call.raw().stream);
}

}  // namespace

extern const Adapter cast_adapter{"cast", run};

}  // namespace lb::plugin
