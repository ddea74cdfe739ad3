// What other libraries' dynamic quantization computes, and where each is known to differ from the op.
#include <cmath>

#include "properties/deviations.h"
#include "properties/dynamic_groups.h"

namespace lastbit {
namespace {

// A wrong element, and the reference's view of it.
struct Situation {
  WrongCode got;
  ref::DynamicRecipe recipe;
  bool is_scale;
  const Format& scale_type;
  double amax;
  ref::DynamicScale scale;
  double value;  // v, or 0 for a scale.

  Situation(const Call& call, const Element& element, const WrongCode& returned)
      : got(returned),
        recipe(dynamic_recipe(call.params)),
        is_scale(element.tensor == "scales"),
        scale_type(call.params.format("scale_type")),
        amax(DynamicValues(call).amax(DynamicGroups(call.params).bounds(element)).kept),
        scale(ref::dynamic_scale(amax, recipe)),
        value(is_scale ? 0 : DynamicValues(call).at(element.line, element.col).kept) {}

  double scaled() const { return ref::dynamic_scaled(value, scale, recipe); }

  // Whether the kernel returned what this recipe gives under this scale.
  bool follows(const ref::DynamicRecipe& other, const ref::DynamicScale& by) const {
    return is_scale ? got.is_rounded(by.scale, Overflow::special)
                    : got.is(ref::dynamic_code(ref::dynamic_scaled(value, by, other), other));
  }
  bool follows(const ref::DynamicRecipe& other) const {
    return follows(other, ref::dynamic_scale(amax, other));
  }
  bool follows_scale(double other) const {
    return follows(recipe, {other, round_to(formats::f32, 1 / other)});
  }
};

Deviation known(std::string words, bool (*gives)(const Situation&)) {
  return deviation(std::move(words), [gives](const Call& call, const Element& element, const WrongCode& got) {
    return gives(Situation(call, element, got));
  });
}

bool overflows(double quotient) { return std::isinf(round_to(formats::f32, quotient)); }

bool ck_divides_by_zero(const Situation& at) {
  return !at.is_scale && at.scale.scale == 0 &&
         (at.recipe.to->is_integer() || at.got.is_rounded(at.value * INFINITY, Overflow::saturate) ||
          !std::isfinite(at.got.value()));
}

bool ck_narrows_its_scale(const Situation& at) {
  if (at.scale_type == formats::f32) return false;
  const Code truncated = encode(formats::f32, at.scale.scale, Overflow::special) >> 16;
  return at.follows_scale(round_to(at.scale_type, at.scale.scale)) ||
         (at.scale_type == formats::bf16 && at.follows_scale(decode(formats::bf16, truncated)));
}

// Its Q is the largest value of `to`, which is the default.
Preset composable_kernel() {
  return {"ck",
          {"to=int8", "group_rows=1", "group=0", "amax_floor=0", "scale_floor=0", "scale_by=divide", "pow2=0",
           "apply=divide", "round=truncate", "nonfinite=skip"},
          "Composable Kernel's dynamic quantization epilogue at commit 182454f. Read from source, not run.",
          {
              known("Composable Kernel divides by a scale of 0, and its cast of the result is undefined",
                    ck_divides_by_zero),
              known("Composable Kernel's cast to int8 is undefined for NaN and does not saturate",
                    [](const Situation& at) {
                      return !at.is_scale && at.recipe.to->is_integer() && !(std::fabs(at.scaled()) < 128);
                    }),
              known("Composable Kernel truncates to bf16 by default, and its host reference divides by the "
                    "stored scale",
                    ck_narrows_its_scale),
          }};
}

Preset vllm_int8() {
  return {"vllm-int8",
          {"to=int8", "group_rows=1", "group=0", "qmax=127", "amax_floor=0", "scale_floor=0",
           "scale_by=divide", "pow2=0", "apply=inverse", "round=nearest", "nonfinite=skip"},
          "vLLM's symmetric per-token int8 kernel at commit 2255817. Run against 0.36.0.",
          {known("vLLM lets 127 / amax overflow to Inf, which saturates every code of a tiny row",
                 [](const Situation& at) {
                   return !at.is_scale && at.amax > 0 && overflows(at.recipe.qmax / at.amax) &&
                          at.got.is_rounded(at.value * INFINITY, Overflow::saturate);
                 })}};
}

// Whether the kernel returned what a clamp by fmin and fmax makes of t.
bool is_clamped_by_fmin(const Situation& at, double t) {
  return !at.is_scale && at.got.is(ref::dynamic_code(std::fmin(t, at.recipe.qmax), at.recipe));
}

bool vllm_limits_fnuz(const Situation& at) {
  ref::DynamicRecipe theirs = at.recipe;
  theirs.qmax = 224;
  theirs.scale_floor = at.recipe.scale_floor > 0 ? 0x1.24924ap-17 : 0;
  return *at.recipe.to == formats::e4m3fnuz && at.follows(theirs);
}

Preset vllm_fp8() {
  return {
      "vllm-fp8",
      // The floor is fl(1 / (512 * 448)).
      {"to=e4m3", "group_rows=1", "group=0", "amax_floor=0", "scale_floor=0x1.24924ap-18", "scale_by=divide",
       "pow2=0", "apply=divide", "nonfinite=skip"},
      "vLLM's per-token FP8 kernel at commits 096d3dc and 030ea52. Run against 0.36.0.",
      {
          known("vLLM clamps with fmin and fmax, which turns NaN into +M",
                [](const Situation& at) { return std::isnan(at.scaled()) && is_clamped_by_fmin(at, NAN); }),
          known("vLLM's per-tensor kernel lets 1 / scale overflow to Inf, so that even a zero becomes +M",
                [](const Situation& at) {
                  return overflows(1 / at.scale.scale) && is_clamped_by_fmin(at, at.value * INFINITY);
                }),
          known("vLLM's limit for e4m3fnuz is 224: give qmax=224 scale_floor=0x1.24924ap-17",
                vllm_limits_fnuz),
      }};
}

bool deepgemm_multiplies(const Situation& at) {
  ref::DynamicRecipe theirs = at.recipe;
  theirs.scale_by = ref::ScaleBy::reciprocal;
  return at.follows(theirs);
}

bool deepgemm_rounds_its_log(const Situation& at) {
  const double lower = at.scale.scale / 2;
  return at.recipe.power_of_two &&
         ref::limit_amax(at.amax, at.recipe) / at.recipe.qmax < lower * (1 + pow2(-17)) &&
         at.follows_scale(lower);
}

bool inf_does_not_poison(const Situation& at) { return std::isinf(at.amax) && at.follows_scale(INFINITY); }

Preset deepgemm() {
  return {
      "deepgemm",
      {"to=e4m3", "group_rows=1", "group=128", "amax_floor=1e-4", "scale_floor=0", "scale_by=divide",
       "pow2=0", "apply=reciprocal", "nonfinite=poison"},
      "DeepGEMM 2.1.0's per-token cast to FP8. Run against 2.9.4.",
      {
          known("DeepGEMM gives a group with an Inf the scale Inf, and its finite elements 0",
                inf_does_not_poison),
          known("on a GPU, PyTorch turns DeepGEMM's division by 448 into a product: give scale_by=reciprocal",
                deepgemm_multiplies),
          known("DeepGEMM 2.1.0 rounds log2 to f32 before its ceiling, so a scale just above a power of two "
                "stays below",
                deepgemm_rounds_its_log),
      }};
}

Preset torchao_float8() {
  return {"torchao",
          {"to=e4m3", "group_rows=1", "group=0", "amax_floor=0", "scale_floor=0", "scale_by=divide",
           "round_scale=1", "pow2=0", "apply=divide", "nonfinite=poison"},
          "torchao's Float8Tensor.from_hp by rows, on the CPU. Run against 0.18.0.",
          {known("torchao gives a group with an Inf the scale Inf, and its finite elements 0",
                 inf_does_not_poison),
           known("torchao divides by a scale of 0, which turns zeros into NaN", [](const Situation& at) {
             return !at.is_scale && at.scale.scale == 0 &&
                    at.got.is_rounded(at.value * INFINITY, Overflow::saturate);
           })}};
}

}  // namespace

std::vector<Preset> dynamic_quantize_presets() {
  std::vector presets{composable_kernel(), vllm_int8(), vllm_fp8(), deepgemm()};
  for (Preset& preset : presets) preset.settings.emplace_back("round_scale=0");
  presets.push_back(torchao_float8());
  for (Preset& preset : presets) preset.settings.emplace_back("ties=even");
  return presets;
}

}  // namespace lastbit
