#include "properties/dynamic_groups.h"

#include <algorithm>
#include <array>

#include "harness/base/parallel.h"
#include "harness/draw/fill.h"
#include "properties/fills.h"

namespace lastbit {
namespace {

ref::Flushable larger(ref::Flushable a, ref::Flushable b, ref::Nonfinite nonfinite) {
  return {ref::max_magnitude(std::array{a.kept, b.kept}, nonfinite),
          ref::max_magnitude(std::array{a.flushed, b.flushed}, nonfinite)};
}

Code any_amax(const Format& from, const ref::DynamicRecipe& recipe, bool fast, Rng& rng) {
  const int anywhere = rng.between(from.emin() - from.fraction_bits, from.emax());
  const double power = pow2(rng.one_in(3) ? anywhere : rng.between(-12, 6));
  const double significand = 1 + static_cast<double>(rng.below(1 << 23)) * pow2(-23);
  const auto near = [&](double value) { return near_edge(from, value, fast ? ref::kScaleError : 0, rng); };
  // A logarithm is coarser the further its result is from 0, so the steps are drawn at any exponent.
  if (recipe.power_of_two && rng.one_in(3)) return near(recipe.qmax * pow2(anywhere));
  if (recipe.amax_ceiling > 0 && rng.one_in(4)) return near(recipe.amax_ceiling * rng.pick({1, 1, 3}));
  switch (rng.below(8)) {
    // A scale of few bits makes true ties, and a power of two is where `pow2` steps.
    case 0: return near(recipe.qmax * power);
    case 1: return encode(from, recipe.qmax * power * rng.pick({1, 3, 5, 7}), Overflow::saturate);
    case 2: return near(rng.pick({recipe.amax_floor, recipe.scale_floor * recipe.qmax, 2 * power}));
    // Where the scale vanishes, its reciprocal overflows, or a division's remainder underflows.
    case 3:
      return near(recipe.qmax * significand * pow2(rng.pick({-150, -129, -127, rng.between(-126, -76)})));
    default: return near(significand * power);
  }
}

void fill_group(Tensor& x, const GroupBounds& group, const ref::DynamicRecipe& recipe, bool fast, Rng& rng) {
  const Format& from = x.format();
  const Code amax = any_amax(from, recipe, fast, rng);
  const double scale =
      std::min(ref::dynamic_scale(decode(from, amax), recipe).scale, max_finite(formats::f32));
  const int64_t width = group.right - group.left;
  const int64_t count = (group.bottom - group.top) * width;
  // A large group repeats its values, with a prime period so that no two rows or tiles are alike.
  std::vector<Code> codes(std::min<int64_t>(count, 65'521));
  for (Code& code : codes) {
    const Code edge = rounding_edge(from, *recipe.to, scale, rng, fast ? ref::kElementError : 0);
    // Strictly below, so that a maximum that misses one element is wrong.
    code = (edge & from.sign_bit()) | std::min(edge & from.magnitude_mask(), nudge(from, amax, -1));
  }
  // The first half of a vast group shows little that a smaller one would not.
  const int64_t largest = count > 1 << 20 ? count - 1 - rng.below(count / 2)
                          : rng.one_in(4) ? count - 1
                                          : rng.below(count);
  for (int64_t at = 0; at < count; ++at) {
    const Code code = codes[at % std::ssize(codes)];
    x.set(group.top + at / width, group.left + at % width,
          at == largest ? (code & from.sign_bit()) | amax : code);
  }
}

}  // namespace

ref::DynamicRecipe dynamic_recipe(const Params& params) {
  return {.to = &params.format("to"),
          .qmax = params.real("qmax"),
          .amax_floor = params.real("amax_floor"),
          .scale_floor = params.real("scale_floor"),
          .scale_by = params.as<ref::ScaleBy>("scale_by"),
          .power_of_two = params.on("pow2") || params.is("scale_type", "e8m0"),
          .apply = params.as<ref::Apply>("apply"),
          .round = params.as<ref::IntRound>("round"),
          .nonfinite = params.as<ref::Nonfinite>("nonfinite"),
          .amax_ceiling = params.real("amax_ceiling"),
          .scale_rounding = params.on("round_scale") ? &params.format("dtype") : &formats::f32,
          .ties = params.as<ref::Ties>("ties")};
}

DynamicGroups::DynamicGroups(const Params& params)
    : x(Shape::of(params["rows"], params["cols"])),
      rows(params.on("group_rows") ? params["group_rows"] : std::max<int64_t>(x.rows, 1)),
      cols(params.on("group") ? params["group"] : std::max<int64_t>(x.cols, 1)),
      // A whole axis is one group, even if it is empty.
      scales(Shape::of(params.on("group_rows") ? ceil_div(x.rows, rows) : 1,
                       params.on("group") ? ceil_div(x.cols, cols) : 1)) {}

GroupBounds DynamicGroups::bounds(int64_t down, int64_t across) const {
  return {down * rows, std::min((down + 1) * rows, x.filled_lines()), across * cols,
          std::min((across + 1) * cols, x.cols)};
}

GroupBounds DynamicGroups::bounds(const Element& output) const {
  return output.tensor == "scales" ? bounds(output.line, output.col)
                                   : bounds(output.line / rows, output.col / cols);
}

DynamicValues::DynamicValues(const Call& call)
    : x_(call["x"]),
      smooth_(call.params.on("smooth") ? &call["smooth"] : nullptr),
      nonfinite_(call.params.as<ref::Nonfinite>("nonfinite")) {}

ref::Flushable DynamicValues::amax(const GroupBounds& group) const {
  const auto of_line = [&](int64_t line) {
    ref::Flushable amax;
    for (int64_t col = group.left; col < group.right; ++col) amax = larger(amax, at(line, col), nonfinite_);
    return amax;
  };
  if (group.bottom <= group.top + 1) return group.bottom > group.top ? of_line(group.top) : ref::Flushable{};
  std::vector<ref::Flushable> lines(group.bottom - group.top);
  parallel_for(std::ssize(lines), group.right - group.left,
               [&](int64_t i) { lines[i] = of_line(group.top + i); });
  ref::Flushable amax;
  for (const ref::Flushable& line : lines) amax = larger(amax, line, nonfinite_);
  return amax;
}

Fill scaled_rounding_edges(const Params& params) {
  return [groups = DynamicGroups(params), recipe = dynamic_recipe(params), fast = params.is("math", "fast")](
             Tensor& x, Rng& rng) {
    for (int64_t down = 0; down < groups.scales.rows; ++down) {
      for (int64_t across = 0; across < groups.scales.cols; ++across)
        fill_group(x, groups.bounds(down, across), recipe, fast, rng);
    }
  };
}

}  // namespace lastbit
