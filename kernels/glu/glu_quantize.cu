// docs/reference/ops/fused.md
#include "kernels/quantize/rows.h"

namespace lb::ops::glu_quantize {

template <class Input>
using Glu = Gated<Input, Forward<GateActivation>>;

template <class G, class Quantizer>
__global__ void __launch_bounds__(G::kThreads, G::kResident)
    in_lanes(typename G::Plan plan, typename G::Source source, Quantizer quantizer) {
  G(source, plan).quantize(quantizer);
}

template <class Input, bool Whole>
__global__ void __launch_bounds__((LongGroupShare<Glu<Input>, Whole>::kThreads), 1)
    in_teams(LongGroupPlan plan, Glu<Input> source, DynamicQuantizer quantizer) {
  await_earlier_kernels();
  quantize_long_groups<Whole>(plan, source, quantizer);
}

size_t scratch_bytes(const lb_glu_quantize_args& args) {
  const bool whole_rows = args.quantizer.scheme == LB_SCHEME_DYNAMIC && args.quantizer.group == 0;
  return whole_rows ? LongGroups::of_rows({args.rows, args.cols}).scratch_bytes() : 0;
}

bool check_shape(ArgumentCheck& check, const lb_glu_quantize_args& args) {
  check.extent("rows", args.rows);
  check.extent("cols", args.cols);
  return !check.failed();
}

lb_status run(const lb_glu_quantize_args* given, lb_stream stream) {
  ArgumentCheck check("lb_glu_quantize");
  const auto args = check.read(given);
  if (!args || !check_shape(check, *args)) return LB_INVALID_ARGUMENT;
  check.require(is_wide(args->dtype), "dtype", kWideNames);
  check.option("act", args->act, LB_GLU_RELU);
  if (const size_t needed = scratch_bytes(*args); needed > 0) {
    check.require(args->scratch_bytes >= needed, "scratch_bytes",
                  "at least what lb_glu_quantize_scratch_bytes returns");
    check.output("scratch", {args->scratch, 0}, 1, 1, 32);
  }
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const int64_t rows = args->rows;
  const int64_t cols = args->cols;
  return with_wide_codec(args->dtype, [&]<class Input>(Input) {
    const Glu<Input> source{check.input("x", args->x, rows, cols, Input::kBits),
                            check.input("up", args->up, rows, cols, Input::kBits),
                            {GateActivation(args->act, args->math)}};
    if (check.failed()) return LB_INVALID_ARGUMENT;  // From here on, products of extents cannot overflow.
    return with_quantizer<Input>(
        check, FusedOutputs::of(*args), [&]<class Quantizer>(const Quantizer& quantizer, int group) {
          if constexpr (std::is_same_v<Quantizer, DynamicQuantizer>) {
            if (group == 0)
              return launch_long_groups<in_teams<Input, true>, in_teams<Input, false>>(
                  LongGroups::of_rows({rows, cols}), source, quantizer, args->scratch, stream);
          }
          // With no scales and no gaps, the rows are one long row, whose pieces stay aligned whatever the
          // width.
          const int64_t width = row_bytes(cols, Input::kBits);
          const bool joined = !kHasScales<Quantizer> && source.x.pitch == width &&
                              source.factor.pitch == width && quantizer.q.pitch == width;
          return with_groups(source, quantizer, joined ? 1 : rows, joined ? rows * cols : cols, group,
                             [&]<class G>(const G::Plan& plan) {
                               return launch<in_lanes<G, Quantizer>>(plan.shape, stream, plan, source,
                                                                     quantizer);
                             });
        });
  });
}

}  // namespace lb::ops::glu_quantize

size_t lb_glu_quantize_scratch_bytes(const lb_glu_quantize_args* args) {
  using namespace lb::ops::glu_quantize;
  lb::ArgumentCheck check("lb_glu_quantize_scratch_bytes");
  const auto read = check.read(args);
  return read && check_shape(check, *read) ? scratch_bytes(*read) : 0;
}

lb_status lb_glu_quantize(const lb_glu_quantize_args* args, lb_stream stream) {
  return lb::ops::glu_quantize::run(args, stream);
}
