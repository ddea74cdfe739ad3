#include "kernels/dynamic/dynamic_quantize_groups.h"

namespace lb::ops::dynamic_quantize {

template <class Source, bool Whole>
__global__ void __launch_bounds__(Tuning::kGroupThreads)
    in_lanes(Source source, DynamicQuantizer quantizer, GroupPlan<> plan) {
  await_earlier_kernels();
  Groups<Source, Whole>(source, plan).quantize(quantizer);
}

lb_status launch_groups(const GroupCall& call, lb_stream stream) {
  // A row's last group takes as many lanes as the others, however short it is.
  const bool wastes_lanes =
      call.cols % call.group != 0 && call.cols < 3 * call.group && call.group > 2 * kGroupPiece;
  if (!fills_lanes(call.group) || wastes_lanes || KNOB("SPANS", 0)) return launch_spans(call, stream);
  return call.with_source([&]<class Source>(const Source& source) {
    return with_group_plan(
        source, call.quantizer, call.rows, call.cols, call.group, [&]<bool Whole>(const GroupPlan<>& plan) {
          return launch<in_lanes<Source, Whole>>(plan.shape, stream, source, call.quantizer, plan);
        });
  });
}

}  // namespace lb::ops::dynamic_quantize
