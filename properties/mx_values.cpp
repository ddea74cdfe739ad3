#include "properties/mx_values.h"

#include <algorithm>
#include <cmath>

#include "harness/base/parallel.h"

namespace lastbit {

MxValues::MxValues(const Call& call)
    : x_(call["x"]),
      grad_(call.params.on("backward") ? &call["grad"] : nullptr),
      act_(call.params.as<ref::Activation>("act")),
      fast_(call.params.is("math", "fast")) {
  if (act_ == ref::Activation::none && grad_ == nullptr) return;
  v_.emplace(formats::f32, shape());
  w_.emplace(x_.format(), shape());
  parallel_for(shape().filled_lines(), shape().cols, [&](int64_t row) {
    for (int64_t col = 0; col < shape().cols; ++col) {
      const auto x = static_cast<float>(x_.value(row, col));
      const float v = grad_ == nullptr
                          ? ref::activate(act_, x)
                          : static_cast<float>(grad_->value(row, col)) * ref::derivative(act_, x);
      v_->set(row, col, std::bit_cast<Code>(v));
      w_->set(row, col, encode(x_.format(), v, Overflow::special));
    }
  });
}

float MxValues::v(ref::Cell at) const {
  return v_ ? std::bit_cast<float>(v_->at(at.row, at.col)) : static_cast<float>(x_.value(at.row, at.col));
}

ref::Interval MxValues::v_bounds(ref::Cell at) const {
  if (!is_approximate()) return {v(at), v(at)};
  const auto x = static_cast<float>(x_.value(at.row, at.col));
  return grad_ == nullptr ? ref::fast_activation(act_, x)
                          : ref::fast_backward(act_, x, static_cast<float>(grad_->value(at.row, at.col)));
}

ref::Interval MxValues::w_bounds(ref::Cell at) const {
  return ref::rounded(v_bounds(at), x_.format(), Overflow::special);
}

std::span<const double> MxValues::block(const ref::MxBlocks& blocks, ref::BlockId id,
                                        std::array<double, ref::kMxBlockLength>& room) const {
  const std::span<double> values = std::span(room).first(blocks.length_of(id));
  (w_ ? *w_ : x_).get_values(strip_of(blocks, id), values);
  return values;
}

Strip strip_of(const ref::MxBlocks& blocks, ref::BlockId id) {
  const ref::Cell first = blocks.element_of(id, 0);
  return {first.row, first.col, blocks.element_of(id, 1).row != first.row};
}

std::optional<MxSite> mx_site_of(const Call& call, const Element& element) {
  const bool is_scale = element.tensor.starts_with("scales");
  if (!is_scale && !element.tensor.starts_with("q")) return std::nullopt;
  const ref::MxBlocks blocks = mx_blocks(call.params, element.tensor.ends_with("rows"));
  const ref::Cell cell{element.line, element.col};
  const std::optional<ref::BlockId> id = is_scale ? blocks.block_under(cell) : blocks.block_of(cell);
  if (!id) return std::nullopt;

  const MxValues values(call);
  const ref::MxRecipe recipe = mx_recipe(call.params);
  std::array<double, ref::kMxBlockLength> room{};
  const std::span<const double> w = values.block(blocks, *id, room);
  const double amax = ref::max_magnitude(w, recipe.nonfinite);
  const auto largest = std::ranges::find_if(
      w, [&](double value) { return std::isnan(amax) ? std::isnan(value) : std::fabs(value) == amax; });
  const ref::Cell decisive =
      is_scale ? blocks.element_of(*id, largest == w.end() ? 0 : static_cast<int>(largest - w.begin()))
               : cell;
  return MxSite{blocks.element_of(*id, 0),
                blocks.element_of(*id, blocks.length_of(*id) - 1),
                decisive,
                values.w(decisive),
                amax,
                ref::mx_scale(amax, recipe)};
}

ref::MxRecipe mx_recipe(const Params& params) {
  return {&params.format("to"),
          params.as<ref::ScaleRule>("rule"),
          params.as<ref::Nonfinite>("nonfinite"),
          params.as<ref::ZeroScale>("zero_scale"),
          params.real("amax_floor"),
          params.as<ref::Ties>("ties")};
}

ref::MxBlocks mx_blocks(const Params& params, bool along_rows) {
  return {params["rows"], params["cols"], along_rows, params.as<ref::ScaleLayout>("scale_layout")};
}

std::vector<std::string> mx_scales_dims(const Params& params, bool along_rows) {
  if (!params.is("scale_layout", "plain")) return {};
  return {along_rows ? "rows" : "", along_rows ? "" : "cols"};
}

Axes mx_axes(const Params& params) {
  // A tile of scales covers 128 elements each way. Swizzled tiles follow each other along the blocks first,
  // so a cut across the blocks is a cut of the flat scales only if one tile holds every lane.
  constexpr int64_t kTile = 128;
  const bool swizzled = params.is("scale_layout", "swizzled");
  Axes axes;
  if (!swizzled || params.is("axis", "rows") || params["cols"] <= kTile)
    axes.push_back({"rows", kTile, true});
  if (!swizzled || params.is("axis", "cols") || params["rows"] <= kTile) axes.push_back({"cols", kTile});
  return axes;
}

Shape mx_scales_shape(const Params& params, bool along_rows) {
  const ref::Cell shape = mx_blocks(params, along_rows).scales_shape();
  return params.is("scale_layout", "swizzled") ? Shape::of(shape.col) : Shape::of(shape.row, shape.col);
}

}  // namespace lastbit
