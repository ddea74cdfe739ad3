#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/base/parallel.h"
#include "harness/base/text.h"
#include "properties/batched.h"
#include "properties/dims.h"
#include "properties/dynamic_groups.h"
#include "properties/fills.h"
#include "properties/scaled_outputs.h"

namespace lastbit {
namespace {

// Mostly ones, which leave x on its rounding edges.
void fill_mostly_ones(Tensor& smooth, Rng& rng) {
  smooth.generate([&](int64_t, int64_t) {
    return encode(smooth.format(), rng.pick({1.0, 1.0, 1.0, -1.0, 0.5}), Overflow::saturate);
  });
}

void fill_smoothing_factors(Tensor& smooth, Rng& rng) {
  smooth.generate([&](int64_t, int64_t) {
    return encode(smooth.format(), 0.01 + std::fabs(rng.normal()), Overflow::saturate);
  });
}

TensorSpecs tensors(const Params& params) {
  const DynamicGroups groups(params);
  TensorSpecs specs{
      along(kMatrix, {"x", Role::input, &params.format("dtype"), groups.x, {scaled_rounding_edges(params)}})};
  if (params.on("smooth")) {
    specs.push_back({"smooth",
                     Role::input,
                     &params.format("smooth_type"),
                     Shape::of(groups.x.cols),
                     {fill_mostly_ones, fill_smoothing_factors},
                     fill_smoothing_factors});
    specs.back().dims = {"cols"};
  }
  TensorSpec q{"q", Role::output, &params.format("to"), groups.x};
  TensorSpec scales{"scales", Role::output, &params.format("scale_type"), groups.scales};
  scales.is_scale = true;
  q.dims = kMatrix;
  scales.dims = {params["group_rows"] == 1 ? "rows" : "", params["group"] == 1 ? "cols" : ""};
  q.block = Shape::of(groups.rows, groups.cols);
  scales.in_short_block = [=](int64_t down, int64_t across) {
    return (down + 1) * groups.rows > groups.x.rows || (across + 1) * groups.cols > groups.x.cols;
  };
  q.in_short_block = [=, is_short = scales.in_short_block](int64_t row, int64_t col) {
    return is_short(row / groups.rows, col / groups.cols);
  };
  specs.insert(specs.end(), {q, scales});
  return specs;
}

std::string conflict(const Params& params) {
  const Format& to = params.format("to");
  // Two groups would share a byte. Columns that each have a scale are common enough to allow.
  if (to == formats::e2m1 && params["group"] > 1 && params["group"] % 2 == 1)
    return text("to=e2m1 needs a group of 0, 1 or an even size, and not {}", params["group"]);
  if (params.real("qmax") <= max_finite(to)) return "";
  return text("qmax={} is more than {} can hold: at most {}", params.spell("qmax"), to.name, max_finite(to));
}

// What the elements of one group are judged by.
struct GroupRule {
  enum class Kind { exact, budget, open };
  Kind kind = Kind::exact;
  ref::Flushable amax;
  ref::DynamicScale scale{};
  ref::Interval allowed{};
};

class Expectation {
 public:
  Expectation(const Call& call, Expectations& want)
      : values_(call),
        recipe_(dynamic_recipe(call.params)),
        fast_(call.params.is("math", "fast")),
        outputs_(call, want, "q", "scales") {}

  GroupRule expect_scale(const GroupBounds& group, int64_t down, int64_t across) const {
    Expected& scales = outputs_.scales();
    const Format& type = scales.codes().format();
    const auto stored = [&](double scale) { return encode(type, scale, Overflow::special); };
    const ref::Flushable amax = values_.amax(group);
    GroupRule rule{.amax = amax, .scale = ref::dynamic_scale(amax.kept, recipe_)};
    // E8M0 has only NaN for an infinite scale, and a range cannot end there.
    const double highest = type.has_inf() ? ref::kInfinity : max_finite(type);
    const Code code = stored(rule.scale.scale);
    scales.exactly(down, across, code);
    if (!fast_ || std::isnan(rule.scale.scale)) return rule;

    const std::optional<ref::Interval> allowed = ref::fast_scales(amax, recipe_);
    if (!allowed) {
      scales.open_within(down, across, code, 0, stored(highest));
      scales.or_not_finite(down, across);
      rule.kind = GroupRule::Kind::open;
      return rule;
    }
    rule.kind = GroupRule::Kind::budget;
    rule.allowed = *allowed;
    if (allowed->low > highest) return rule;
    const Code returned = outputs_.returned_scale({down, across}).value_or(code);
    const double value = returned == 0 ? 0 : decode(type, returned);
    // A range of codes would also hold what lies between two powers of two.
    if (recipe_.power_of_two && std::isnormal(value) && value != pow2(floor_log2(value))) return rule;
    scales.within(down, across, code, stored(allowed->low), stored(std::min(allowed->high, highest)));
    if (allowed->high > highest) scales.or_not_finite(down, across);
    const bool reveals_f32_scale = type == formats::f32 || (recipe_.power_of_two && std::isnormal(value));
    if (reveals_f32_scale && outputs_.legal_scale({down, across})) rule.allowed = {value, value};
    return rule;
  }

  void expect_code(const GroupRule& rule, int64_t line, int64_t col) const {
    Expected& q = outputs_.codes();
    const ref::Flushable value = values_.at(line, col);
    const double scaled = ref::dynamic_scaled(value.kept, rule.scale, recipe_);
    const Code code = ref::dynamic_code(scaled, recipe_);
    // FP4 has no NaN. Its scale alone marks a poisoned group.
    if (std::isnan(scaled) && *recipe_.to == formats::e2m1) {
      if (std::isnan(rule.scale.scale)) return q.anything(line, col, 0);
      if (fast_) return q.anything(line, col, code);
    }
    if (rule.kind == GroupRule::Kind::exact) return q.exactly(line, col, code);
    // The clamp to a subnormal Q leaves 0 or NaN. A value that is not finite gives NaN, or 0 under a scale of
    // 0, and flushing can decide which.
    const bool either =
        (rule.allowed.low == 0 && rule.scale.scale != 0) || (rule.allowed.high != 0 && rule.scale.scale == 0);
    if (rule.kind == GroupRule::Kind::open || (!std::isfinite(value.kept) && either)) {
      q.within(line, col, code, 0, 0);
      return q.or_exactly(line, col, ref::dynamic_code(NAN, recipe_));
    }
    if (!std::isfinite(value.kept)) return q.exactly(line, col, code);
    const auto [low, high] = ref::fast_codes(value, rule.amax, rule.allowed, recipe_);
    // Under another scale than the reference's, the reference's code may be wrong.
    const Format& to = *recipe_.to;
    const bool legal = ordinal(to, low) <= ordinal(to, code) && ordinal(to, code) <= ordinal(to, high);
    q.within(line, col, legal || !outputs_.has_returned_scales() ? code : high, low, high);
  }

 private:
  DynamicValues values_;
  ref::DynamicRecipe recipe_;
  bool fast_;
  ScaledOutputs outputs_;
};

void expect(const Call& call, Expectations& want) {
  const DynamicGroups groups(call.params);
  const Expectation expectation(call, want);
  // Whichever loop has work enough gets the cores.
  parallel_for(groups.scales.filled_lines(), groups.x.elements() / std::max<int64_t>(groups.scales.rows, 1),
               [&](int64_t down) {
                 std::vector<GroupRule> rules(groups.scales.cols);
                 for (int64_t across = 0; across < groups.scales.cols; ++across) {
                   rules[across] = expectation.expect_scale(groups.bounds(down, across), down, across);
                 }
                 const GroupBounds band = groups.bounds(down, 0);
                 parallel_for(std::max<int64_t>(band.bottom - band.top, 0), groups.x.cols, [&](int64_t line) {
                   for (int64_t col = 0; col < groups.x.cols; ++col)
                     expectation.expect_code(rules[col / groups.cols], band.top + line, col);
                 });
               });
}

// The element that decides a group's scale, or else its first.
Element decisive_input(const DynamicValues& values, const GroupBounds& group, double amax) {
  for (int64_t line = group.top; line < group.bottom; ++line) {
    for (int64_t col = group.left; col < group.right; ++col) {
      const double value = values.at(line, col).kept;
      if (std::isnan(amax) ? std::isnan(value) : std::fabs(value) == amax) return {"x", line, col};
    }
  }
  return {"x", group.top, group.left};
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  if (call["x"].shape().elements() == 0) return {{"input", "x is empty, so amax is 0"}};
  const ref::DynamicRecipe recipe = dynamic_recipe(call.params);
  const DynamicValues values(call);
  const DynamicGroups groups(call.params);
  const GroupBounds group = groups.bounds(element);
  const double amax = values.amax(group).kept;
  const ref::DynamicScale scale = ref::dynamic_scale(amax, recipe);
  const bool is_scale = element.tensor == "scales";
  const Element input =
      is_scale ? decisive_input(values, group, amax) : Element{"x", element.line, element.col};

  std::vector<Fact> facts{{"input", describe_element(call.inputs, input)}};
  if (call.params.on("smooth"))
    facts[0].text += ", " + describe_element(call.inputs, {"smooth", 0, input.col});
  facts.push_back(
      {"group", text("x[{}..{}, {}..{}], amax {}, scale {}", group.top, group.bottom - 1, group.left,
                     group.right - 1, describe_value(amax), describe_value(scale.scale))});
  if (is_scale) return facts;
  facts.push_back(
      {"scaled", describe_value(ref::dynamic_scaled(values.at(input.line, input.col).kept, scale, recipe))});
  if (call.params.is("math", "fast") && call.outputs != nullptr && call.outputs->contains("scales")) {
    facts.push_back({"returned", describe_element(*call.outputs, {"scales", input.line / groups.rows,
                                                                  input.col / groups.cols})});
  }
  return facts;
}

// Zeros raise no maximum, so a group that spans a whole axis can be cut anywhere.
Axes axes(const Params& params) {
  return {{"rows", std::max<Value>(params["group_rows"], 1), params.on("group_rows")},
          {"cols", std::max<Value>(params["group"], params.is("to", "e2m1") ? 2 : 1)}};
}

}  // namespace

Op dynamic_quantize_op() {
  using Limits = std::numeric_limits<float>;
  constexpr Value kMaxGroup = Value{1} << 48;
  Op op{
      .name = "dynamic_quantize",
      .help =
          "Quantizes rows, groups, blocks or a whole tensor, each under a scale from its largest magnitude.",
      .params =
          {
              extent("rows", {4, 32, 128}, "rows of x"),
              extent("cols", {8, 32, 128, 128, 512, 2048}, "columns of x"),
              choice("dtype", kWideFormats, "the format of x"),
              choice("to", {"int8", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"}, "the format of q")
                  .adding("e2m1"),
              integer("group_rows", {1, 1, 0, 0, 0, 2, 128}, 0, kMaxGroup, "rows of a group; 0 is all"),
              integer("group", {0, 0, 1, 32, 128, 128, 1024}, 0, kMaxGroup, "columns of a group; 0 is all"),
              on_off("smooth", "multiply each column by its element of the input `smooth` first"),
              choice("smooth_type", kWideFormats, "the format of smooth").added(),
              // 72, 100 and 100.5 are ties in E5M2, E4M3 and int8, so the least excess over them changes a
              // code.
              real("qmax", {127, 127, 448, 224, 57344, 7, 96, 72, 72, 100, 100, 100.5F, 101.5F, 0.3F},
                   Limits::denorm_min(), 57344,
                   "what the largest magnitude maps to; by default the largest value of `to`")
                  .defaulting_to(
                      [](const Params& params) { return describe_value(max_finite(params.format("to"))); }),
              real("amax_floor", {0, 0, 0, 0, 0, 0, 1e-4F, 1e-10F, 1.5F, 1e-40F}, 0, Limits::max(),
                   "the least amax"),
              real("amax_ceiling", {0, 0, 0, 1200, 2.5F, 0.01F}, 0, Limits::max(),
                   "the greatest amax, as vLLM's scale_ub; 0 is none")
                  .added(),
              real("scale_floor", {0, 0, 0, 0, 0, 0, 0x1.24924Ap-18F, 1e-10F, 0.25F, 1e-40F}, 0,
                   Limits::max(), "the least scale"),
              choice("scale_by", {"divide", "reciprocal"}, "the scale is amax / qmax, or amax * (1 / qmax)"),
              on_off("round_scale", "round the scale to dtype before it is stored and applied").added(),
              on_off("pow2", "raise the scale to a power of two"),
              choice("scale_type", kWideFormats, "the format of scales; e8m0 implies pow2").adding("e8m0"),
              choice("apply", {"divide", "reciprocal", "inverse"},
                     "v / scale, v * (1 / scale), or v * (qmax / amax)"),
              choice("round", {"nearest", "truncate"}, "how a value becomes an int8"),
              ties_param(),
              choice("nonfinite", {"poison", "skip"}, "whether a NaN or Inf makes its whole group NaN"),
              choice("math", {"exact", "fast"},
                     "one right answer, or the range that approximate division allows")
                  .for_user_kernels("fast"),
          },
      .presets = dynamic_quantize_presets(),
      .conventions = {{"to", {"int8", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"}},
                      {"qmax", {"7", "224", "240"}},
                      {"amax_floor", kUsualFloors},
                      {"scale_floor", kUsualFloors},
                      {"amax_ceiling", {"0", "1200"}},
                      {"scale_by"},
                      {"round_scale"},
                      {"pow2"},
                      {"apply"},
                      {"round"},
                      {"ties"},
                      {"nonfinite"},
                      {"math", {}, "fast"}},
      .conflict = conflict,
      .tensors = tensors,
      .axes = axes,
      .whole_reduction = {"group_rows=0", "group=0"},
      .expect = expect,
      .explain = explain,
  };
  return with_batches(std::move(op), {"smooth"});
}

}  // namespace lastbit
