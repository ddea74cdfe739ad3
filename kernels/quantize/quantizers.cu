// Validates a quantizer's recipe and outputs.
#include "kernels/quantize/quantizers.h"

#include <cmath>

namespace lb {
namespace {

void check_bound(ArgumentCheck& check, const char* name, float value) {
  check.require(std::isfinite(value) && value >= 0, name, "finite and not negative");
}

lb_format element_format(const lb_quantizer& quantizer) {
  return quantizer.to == lb_format{} ? LB_E4M3 : quantizer.to;
}

}  // namespace

std::optional<DynamicQuantizer> dynamic_quantizer(ArgumentCheck& check, const lb_dynamic_quantize_args& args,
                                                  lb_shape groups) {
  const lb_dynamic_recipe& recipe = args.recipe;
  check.require(recipe.to == LB_DYNAMIC_INT8 || recipe.to == LB_DYNAMIC_E2M1 ||
                    (recipe.to >= LB_DYNAMIC_E4M3 && recipe.to <= LB_DYNAMIC_E5M2FNUZ),
                "to", "int8, an FP8 format or e2m1");
  check.require(recipe.to != LB_DYNAMIC_E2M1 || args.group % 2 == 0 || args.group == 1, "group",
                "even or 1 with e2m1");
  check.require(recipe.qmax >= 0 && recipe.qmax <= DynamicScaler::largest_value(recipe.to), "qmax",
                "positive and at most the largest value of `to`, or 0");
  check_bound(check, "amax_floor", recipe.amax_floor);
  check_bound(check, "amax_ceiling", args.amax_ceiling);
  check_bound(check, "scale_floor", recipe.scale_floor);
  check.option("scale_by", recipe.scale_by, LB_SCALE_BY_RECIPROCAL);
  check.option("pow2", recipe.pow2, 1);
  check.require(
      recipe.scale_type == lb_format{} || is_wide(recipe.scale_type) || recipe.scale_type == LB_E8M0,
      "scale_type", "LB_F32, LB_BF16, LB_F16 or LB_E8M0");
  check.option("apply", recipe.apply, LB_APPLY_INVERSE);
  check.option("round", recipe.round, LB_INT_TRUNCATE);
  check.option("ties", args.ties, LB_TIES_AWAY);
  check.option("nonfinite", recipe.nonfinite, LB_NONFINITE_SKIP);
  check.option("math", recipe.math, LB_MATH_FAST);
  if (check.failed()) return std::nullopt;

  const bool rounds = args.round_scale != 0 && args.dtype != LB_F32;
  const DynamicScaler scaler(recipe, {args.ties, args.amax_ceiling, rounds ? args.dtype : lb_format{}});
  const DynamicQuantizer quantizer{
      check.output("q", args.q, args.rows, args.cols, scaler.code_bits()),
      check.output("scales", args.scales, groups.rows, groups.cols, 8 * scaler.scale_bytes()), scaler};
  return check.failed() ? std::nullopt : std::optional(quantizer);
}

std::optional<MxQuantizer> mx_quantizer(ArgumentCheck& check, const lb_mx_quantize_args& args, lb_axis axis,
                                        bool fused) {
  check.require(is_element(args.to), "to", kElementNames);
  check.option("rule", args.rule, LB_RULE_EVEN);
  check.option("nonfinite", args.nonfinite, LB_NONFINITE_SKIP);
  check.option("zero_scale", args.zero_scale, LB_ZERO_SCALE_ONE);
  check.option("scale_layout", args.scale_layout, LB_SCALES_SWIZZLED);
  check.option("ties", args.ties, LB_TIES_AWAY);
  check_bound(check, "amax_floor", args.amax_floor);
  if (check.failed()) return std::nullopt;

  const bool rows = axis == LB_AXIS_ROWS;
  const ScaleMap map(args.rows, args.cols, axis, args.scale_layout);
  const MxQuantizer quantizer{
      check.output(fused  ? "q"
                   : rows ? "q_rows"
                          : "q_cols",
                   rows ? args.q_rows : args.q_cols, args.rows, args.cols, storage_bits(args.to)),
      {check.output(fused  ? "scales"
                    : rows ? "scales_rows"
                           : "scales_cols",
                    rows ? args.scales_rows : args.scales_cols, map.shape().rows, map.shape().cols, 8),
       map},
      MxScaler(args.to, args.rule, args.nonfinite, args.zero_scale, args.amax_floor),
      {Encoder(args.to, true)},
      args.ties};
  return check.failed() ? std::nullopt : std::optional(quantizer);
}

std::optional<DynamicQuantizer> FusedOutputs::dynamic(ArgumentCheck& check) const {
  const int64_t group = quantizer.group;
  if (!check.require(group == 0 || (group >= 16 && group <= 512 && (group & (group - 1)) == 0), "group",
                     "a power of two from 16 to 512, or 0"))
    return std::nullopt;
  const lb_format to = element_format(quantizer);
  const lb_dynamic_quantize_args args{
      .rows = rows,
      .cols = cols,
      .group = group,
      .dtype = dtype,
      .q = q,
      .scales = scales,
      .recipe = {to == LB_INT8 ? LB_DYNAMIC_INT8 : static_cast<lb_dynamic_format>(to), quantizer.qmax,
                 quantizer.amax_floor, quantizer.scale_floor, quantizer.scale_by, quantizer.pow2,
                 quantizer.scale_type, quantizer.apply, quantizer.round, quantizer.nonfinite, math},
      .ties = quantizer.ties,
      .amax_ceiling = quantizer.amax_ceiling,
      .round_scale = quantizer.round_scale,
  };
  return dynamic_quantizer(check, args, lb_quantizer_scales_shape(rows, cols, &quantizer));
}

std::optional<MxQuantizer> FusedOutputs::mx(ArgumentCheck& check) const {
  const lb_mx_quantize_args args{
      .rows = rows,
      .cols = cols,
      .to = element_format(quantizer),
      .q_rows = q,
      .scales_rows = scales,
      .rule = quantizer.rule,
      .nonfinite = quantizer.nonfinite,
      .zero_scale = quantizer.zero_scale,
      .scale_layout = quantizer.scale_layout,
      .ties = quantizer.ties,
      .amax_floor = quantizer.amax_floor,
  };
  return mx_quantizer(check, args, LB_AXIS_ROWS, true);
}

}  // namespace lb

lb_shape lb_quantizer_scales_shape(int64_t rows, int64_t cols, const lb_quantizer* quantizer) {
  if (quantizer == nullptr) return {0, 0};
  if (quantizer->scheme == LB_SCHEME_MX)
    return lb::ScaleMap(rows, cols, LB_AXIS_ROWS, quantizer->scale_layout).shape();
  if (quantizer->scheme != LB_SCHEME_DYNAMIC) return {0, 0};
  return {rows, quantizer->group <= 0 ? 1 : lb::ceil_div(cols, quantizer->group)};
}
