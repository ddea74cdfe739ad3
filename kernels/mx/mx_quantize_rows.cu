// mx_quantize along rows alone.
#include "kernels/mx/mx_quantize.h"
#include "kernels/quantize/groups.h"

namespace lb::ops::mx_quantize {

template <class G>
__global__ void __launch_bounds__(G::kThreads, G::kResident)
    along_rows(typename G::Plan plan, typename G::Source source, float* amax, const float* noop,
               MxQuantizer quantizer) {
  const G groups(source, plan);
  if (is_cancelled(noop)) return;
  const uint32_t largest = groups.quantize(quantizer);
  if (amax != nullptr) raise_amax(amax, largest, quantizer.skips_nan());
}

lb_status launch_along_rows(const Problem& problem, lb_format dtype, Fusion fusion, lb_stream stream) {
  const MxQuantizer& quantizer = problem.by_rows;
  const auto start = [&]<class Source>(const Source& source) {
    return with_groups<kMxBlock>(source, quantizer, problem.rows, problem.cols, kMxBlock,
                                 [&]<class G>(G::Plan plan) {
                                   // Even an empty matrix turns the old amax into a magnitude.
                                   if (problem.amax != nullptr)
                                     plan.shape.blocks = greater<int64_t>(plan.shape.blocks, 1);
                                   return launch<along_rows<G>>(plan.shape, stream, plan, source,
                                                                problem.amax, problem.noop, quantizer);
                                 });
  };
  return with_wide_codec(dtype, [&]<class Input>(Input) {
    if (fusion == Fusion::none) return start(Plain<Input>{problem.x});
    if (fusion == Fusion::forward)
      return start(Mapped<Input, Forward<Activation>>{{problem.x}, {problem.activation}});
    return start(Gated<Input, Derivative>{problem.x, problem.grad, {problem.activation}});
  });
}

}  // namespace lb::ops::mx_quantize
