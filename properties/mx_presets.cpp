// What other libraries' MX quantization computes, and where each is known to differ from the op.
#include "properties/deviations.h"
#include "properties/mx_values.h"

namespace lastbit {
namespace {

// How a library treats a block where that is not as the op does.
struct Scaling {
  int scale;
  double multiplier;
};

using Treatment = std::optional<Scaling> (*)(const MxSite&, const ref::MxRecipe&);

Deviation in_blocks(std::string words, Treatment treatment) {
  return deviation(
      std::move(words), [treatment](const Call& call, const Element& element, const WrongCode& got) {
        const std::optional<MxSite> site = mx_site_of(call, element);
        const std::optional<Scaling> theirs = site ? treatment(*site, mx_recipe(call.params)) : std::nullopt;
        if (!site || !theirs) return false;
        if (element.tensor.starts_with("scales")) return got.is(theirs->scale);
        return got.is_rounded(site->w * theirs->multiplier, Overflow::saturate);
      });
}

std::optional<Scaling> only_if(bool holds, int scale, double multiplier) {
  return holds ? std::optional(Scaling{scale, multiplier}) : std::nullopt;
}

std::optional<Scaling> torchao_nonfinite(const MxSite& site, const ref::MxRecipe& recipe) {
  const bool rceil = recipe.rule == ref::ScaleRule::rceil;
  if (std::isnan(site.amax)) return only_if(!rceil, ref::kPoisonedScale, 0);
  const int scale = rceil ? 254 : 255 - recipe.element->emax();
  return only_if(std::isinf(site.amax), scale, pow2(127 - scale));
}

std::optional<Scaling> torchao_least_scale(const MxSite& site, const ref::MxRecipe& recipe) {
  return only_if(site.scale == 0, 0, recipe.rule == ref::ScaleRule::rceil ? 1 : pow2(126));
}

std::optional<Scaling> torchao_rounded_log(const MxSite& site, const ref::MxRecipe& recipe) {
  const int lower = static_cast<int>(site.scale) - 1;
  const double boundary = max_finite(*recipe.element) * pow2(lower - 127);
  return only_if(
      recipe.rule == ref::ScaleRule::rceil && lower >= 0 && site.amax <= boundary * (1 + pow2(-16)), lower,
      pow2(127 - lower));
}

std::optional<Scaling> torchao_even_overflows(const MxSite& site, const ref::MxRecipe& recipe) {
  return only_if(
      recipe.rule == ref::ScaleRule::even && static_cast<int>(site.scale) == 255 - recipe.element->emax(),
      ref::kPoisonedScale, NAN);
}

}  // namespace

std::vector<Preset> mx_quantize_presets() {
  const std::vector<std::string> ocp{"rule=floor",   "nonfinite=poison", "zero_scale=exact",
                                     "amax_floor=0", "ties=even",        "scale_layout=plain"};
  const Deviation top_scale =
      in_blocks("TransformerEngine 2.6 to 2.12, and its ROCm port, multiply by 0 under scale 254",
                [](const MxSite& site, const ref::MxRecipe&) { return only_if(site.scale == 254, 254, 0); });
  const Deviation least_scale =
      in_blocks("before 2.13, TransformerEngine multiplies by 1 under scale 0: use zero_scale=one",
                [](const MxSite& site, const ref::MxRecipe&) { return only_if(site.scale == 0, 0, 1); });
  return {
      {"ocp", ocp,
       "OCP Microscaling Formats 1.0, section 6.3. Read from the text; a NaN or Inf poisons its block."},
      {"torchao",
       ocp,
       "torchao's to_mx. Run against 0.18.0 and commit 36027d82d.",
       {in_blocks("torchao 0.18 does not poison the whole of a block that holds an Inf or a NaN",
                  torchao_nonfinite),
        in_blocks("under scale 0, torchao 0.18 divides by 2^-126 (floor) or by 1 (rceil), and not by 2^-127",
                  torchao_least_scale),
        in_blocks("torchao 0.18 rounds log2 before its ceil, so a maximum just above M times a power of two "
                  "gets a scale one too low",
                  torchao_rounded_log),
        in_blocks("with rule=even, commit 36027d82d of torchao poisons a block whose finite maximum rounds "
                  "up to 2^128",
                  torchao_even_overflows)}},
      {"te",
       {"rule=rceil", "nonfinite=skip", "zero_scale=exact", "amax_floor=0", "ties=even",
        "scale_layout=padded", "padding=any"},
       "NVIDIA TransformerEngine 2.13 and later. Read from its source, not run.",
       {top_scale, least_scale}},
      {"te-rocm",
       {"rule=rceil", "nonfinite=skip", "zero_scale=one", "amax_floor=0", "ties=even", "scale_layout=padded",
        "padding=any"},
       "ROCm TransformerEngine at commit 05a977a. Read from its source, not run.",
       {top_scale}},
  };
}

}  // namespace lastbit
