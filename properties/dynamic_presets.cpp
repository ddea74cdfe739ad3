// What other libraries' dynamic quantization computes, and where each is known to differ from the op.
#include <cmath>

#include "properties/dynamic_groups.h"

namespace lastbit {
namespace {

// The reference's view of a wrong element.
struct Situation {
  ref::DynamicRecipe recipe;
  bool is_scale;
  bool narrow_scales;
  double amax;
  ref::DynamicScale scale;
  double scaled;  // t, or 0 for a scale.

  Situation(const Call& call, const Element& element)
      : recipe(dynamic_recipe(call.params)),
        is_scale(element.tensor == "scales"),
        narrow_scales(!call.params.is("scale_type", "f32")),
        amax(DynamicValues(call).amax(DynamicGroups(call.params).bounds(element)).kept),
        scale(ref::dynamic_scale(amax, recipe)),
        scaled(is_scale ? 0
                        : ref::dynamic_scaled(DynamicValues(call).at(element.line, element.col).kept, scale,
                                              recipe)) {}

  bool multiplier_overflows() const {
    return amax > 0 && (scale.scale == 0 || scale.multiplier == max_finite(formats::f32));
  }

  // s before `pow2`, if it were computed in this way.
  double ratio(ref::ScaleBy scale_by) const {
    ref::DynamicRecipe other = recipe;
    other.scale_by = scale_by;
    other.power_of_two = false;
    return ref::dynamic_scale(amax, other).scale;
  }
};

Deviation known(std::string text, bool (*applies)(const Situation&)) {
  return {std::move(text),
          [applies](const Call& call, const Element& element) { return applies(Situation(call, element)); }};
}

Preset composable_kernel() {
  return {"ck",
          {"to=int8", "group_rows=1", "group=0", "qmax=127", "amax_floor=0", "scale_floor=0",
           "scale_by=divide", "pow2=0", "apply=divide", "round=truncate", "nonfinite=skip"},
          "Composable Kernel's dynamic quantization epilogue at commit 182454f. Read from source, not run.",
          {
              known("Composable Kernel divides by a scale of 0, and its cast of the result is undefined",
                    [](const Situation& at) { return !at.is_scale && at.scale.scale == 0; }),
              known("Composable Kernel's cast to int8 is undefined for NaN and does not saturate",
                    [](const Situation& at) { return !(std::fabs(at.scaled) < 128); }),
              known("Composable Kernel truncates to bf16 by default, and its host reference divides by the "
                    "stored scale",
                    [](const Situation& at) { return at.narrow_scales; }),
          }};
}

Preset vllm_int8() {
  return {"vllm-int8",
          {"to=int8", "group_rows=1", "group=0", "qmax=127", "amax_floor=0", "scale_floor=0",
           "scale_by=divide", "pow2=0", "apply=inverse", "round=nearest", "nonfinite=skip"},
          "vLLM's symmetric per-token int8 kernel at commit 2255817. Read from source, not run.",
          {known("vLLM lets 127 / amax overflow to Inf, which saturates every code of a tiny row",
                 [](const Situation& at) { return !at.is_scale && at.multiplier_overflows(); })}};
}

Preset vllm_fp8() {
  return {"vllm-fp8",
          // The floor is fl(1 / (512 * 448)).
          {"to=e4m3", "group_rows=1", "group=0", "amax_floor=0", "scale_floor=0x1.24924ap-18",
           "scale_by=divide", "pow2=0", "apply=divide", "nonfinite=skip"},
          "vLLM's per-token FP8 kernel at commits 096d3dc and 030ea52. Read from source, not run.",
          {
              known("vLLM clamps with fmin and fmax, which turns NaN into +M",
                    [](const Situation& at) { return std::isnan(at.scaled); }),
              known("vLLM's per-tensor kernel lets 1 / scale overflow to Inf, so that even a zero becomes +M",
                    [](const Situation& at) {
                      return !at.is_scale && (at.scale.scale == 0 || at.multiplier_overflows());
                    }),
              known("vLLM's limit for e4m3fnuz is 224: give qmax=224 scale_floor=0x1.24924ap-17",
                    [](const Situation& at) {
                      return *at.recipe.to == formats::e4m3fnuz && at.recipe.qmax != 224;
                    }),
          }};
}

Preset deepgemm() {
  return {
      "deepgemm",
      {"to=e4m3", "group_rows=1", "group=128", "amax_floor=1e-4", "scale_floor=0", "scale_by=divide",
       "pow2=0", "apply=reciprocal", "nonfinite=poison"},
      "DeepGEMM 2.1.0's per-token cast to FP8. Read from source, not run.",
      {
          known("DeepGEMM gives a group with an Inf the scale Inf, and its finite elements 0",
                [](const Situation& at) { return std::isinf(at.amax); }),
          known("on a GPU, PyTorch turns DeepGEMM's division by 448 into a product: give scale_by=reciprocal",
                [](const Situation& at) {
                  return at.is_scale && std::isfinite(at.amax) &&
                         at.ratio(at.recipe.scale_by) != at.ratio(ref::ScaleBy::reciprocal);
                }),
          known("DeepGEMM 2.1.0 rounds log2 to f32 before its ceiling, so a scale just above a power of two "
                "stays below",
                [](const Situation& at) {
                  const double ratio = at.ratio(at.recipe.scale_by);
                  return at.is_scale && at.recipe.power_of_two &&
                         ratio < at.scale.scale / 2 * (1 + pow2(-17));
                }),
      }};
}

}  // namespace

std::vector<Preset> dynamic_quantize_presets() {
  return {composable_kernel(), vllm_int8(), vllm_fp8(), deepgemm()};
}

}  // namespace lastbit
