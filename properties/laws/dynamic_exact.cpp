// The dynamic_quantize reference against exact arithmetic, with each step as
// docs/reference/ops/dynamic_quantize.md words it.
#include "properties/dynamic_groups.h"
#include "properties/laws/exact.h"
#include "properties/laws/generators.h"

namespace lastbit::laws {
namespace {

// Saturates. 600 bits put a quotient of two f32 values on the right side of every midpoint.
Exact fl(const Exact& magnitude) {
  static const ExactFormat f32("f32");
  return f32.saturated(magnitude);
}

Exact whole_number(const Exact& magnitude, ref::IntRound round, bool away) {
  int below = 0;
  while (below + 1 <= magnitude) ++below;
  const Exact excess = magnitude - below;
  const bool up =
      round == ref::IntRound::nearest && (excess > 0.5 || (excess == 0.5 && (away || below % 2 == 1)));
  return below + (up ? 1 : 0);
}

RC_GTEST_PROP(DynamicExact, AnyFiniteGroup, ()) {
  const Case test =
      any_case("dynamic_quantize", {"rows=1", "cols=1..6", "group=0", "math=exact"}, Values::finite);
  const ref::DynamicRecipe recipe = dynamic_recipe(test.params);
  const Exact limit = ExactFormat("f32").largest();
  const Exact qmax = recipe.qmax;

  std::vector<Exact> magnitudes;
  std::vector<bool> negative;
  for (int64_t col = 0; col < test.params["cols"]; ++col) {
    const double x = test.inputs.at("x").value(0, col);
    const double factor = test.params.on("smooth") ? test.inputs.at("smooth").value(0, col) : 1;
    const Exact product = abs(Exact(x) * factor);
    RC_PRE(product <= limit);
    magnitudes.push_back(fl(product));
    negative.push_back(std::signbit(x) != std::signbit(factor));
  }
  Exact amax = std::ranges::max(magnitudes);
  if (recipe.amax_ceiling != 0 && amax > recipe.amax_ceiling) amax = recipe.amax_ceiling;
  if (amax < recipe.amax_floor) amax = recipe.amax_floor;
  const Exact ratio = fl(recipe.scale_by == ref::ScaleBy::divide ? amax / qmax : amax * fl(1 / qmax));
  RC_PRE(ratio <= ldexp(Exact(1), 127));
  Exact scale = std::max(ratio, Exact(recipe.scale_floor));
  if (test.params.on("round_scale")) {
    const ExactFormat dtype(test.params.spell("dtype"));
    RC_PRE(scale <= dtype.largest());
    scale = dtype.saturated(scale);
  }
  const bool is_e8m0 = test.params.is("scale_type", "e8m0");
  if ((test.params.on("pow2") || is_e8m0) && scale > 0) {
    Exact power = ldexp(Exact(1), -126);
    while (power < scale) power *= 2;
    scale = power;
  }

  const Expectations want = expectations(test.call());
  const ExactFormat type(is_e8m0 ? "f32" : test.params.spell("scale_type"));
  const Exact stored = is_e8m0 && scale == 0 ? ldexp(Exact(1), -127) : type.value(type.nearest(scale));
  RC_ASSERT(want["scales"].codes().value(0, 0) ==
            (stored > type.largest() ? INFINITY : static_cast<double>(stored)));

  for (std::size_t col = 0; col < magnitudes.size(); ++col) {
    const Exact& v = magnitudes[col];
    Exact t = 0;
    if (scale > 0) {
      const bool inverse = recipe.apply == ref::Apply::inverse && scale == ratio;
      t = std::min(
          fl(recipe.apply == ref::Apply::divide ? v / scale : v * fl(inverse ? qmax / amax : 1 / scale)),
          qmax);
    }
    const bool away = test.params.is("ties", "away");
    const Exact expected = recipe.to->is_integer() ? whole_number(t, recipe.round, away)
                                                   : ExactFormat(recipe.to->name).saturated(t, away);
    const double result = want["q"].codes().value(0, static_cast<int64_t>(col));
    RC_ASSERT(std::fabs(result) == static_cast<double>(expected));
    RC_ASSERT(std::signbit(result) ==
              (negative[col] && scale > 0 && (result != 0 || recipe.to->has_minus_zero())));
  }
}

}  // namespace
}  // namespace lastbit::laws
