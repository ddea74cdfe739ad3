#include "properties/matmul/operands.h"

#include <algorithm>

#include "harness/base/text.h"
#include "reference/nvfp4.h"

namespace lastbit::matmul {
namespace {

// "128x128"
std::pair<int64_t, int64_t> block_shape(const Params& params, std::string_view name) {
  const std::vector<std::string> sides = split(params.spell(name), 'x');
  return {std::stoi(sides[0]), std::stoi(sides[1])};
}

// One matrix's scales, as rows of MX blocks, which have the same layouts.
ref::MxBlocks grid_of(const Operand& operand, const ScaleTensor& scales) {
  const int64_t across = scales.width == 0 ? 1 : ceil_div(operand.terms, scales.width);
  return {ceil_div(operand.rows, scales.height), across * ref::kMxBlockLength, true, scales.layout};
}

}  // namespace

bool is_fp8(const Format& format) { return format.storage_bits == 8 && !format.is_integer(); }

ref::ElementType element_type(const Params& params, std::string_view dtype) {
  const bool is_tf32 = params.is(dtype, "tf32");
  return {is_tf32 ? &formats::f32 : &params.format(dtype), is_tf32, params.on("flush")};
}

Operand::Operand(const Params& params, bool is_b)
    : name(is_b ? "b" : "a"),
      extent(is_b ? "n" : "m"),
      type(element_type(params, is_b ? "dtype_b" : "dtype")),
      has_groups(is_b && is_grouped(params)),
      matrices(has_groups ? params["groups"] : 1),
      rows(params[extent]),
      terms(params["k"]) {
  const std::string scales = name + "_scales";
  const auto layout = params.as<ref::ScaleLayout>("scale_layout");
  switch (params.as<Scaling>("scaling")) {
    case Scaling::none: break;
    case Scaling::tensor: row_scales = {scales, &formats::f32, 0, 0}; break;
    case Scaling::rows: row_scales = {scales, &formats::f32, 1, 0}; break;
    case Scaling::block: {
      const auto [height, width] = block_shape(params, "block_" + name);
      block_scales = {scales, &formats::f32, height, width};
      block = std::min(block_shape(params, "block_a").second, block_shape(params, "block_b").second);
      break;
    }
    case Scaling::mx:
      block = ref::kMxBlockLength;
      block_scales = {scales, &formats::e8m0, 1, block, layout};
      break;
    case Scaling::nvfp4:
      block = ref::kNvfp4BlockLength;
      block_scales = {scales, &formats::e4m3, 1, block, layout};
      row_scales = {name + "_tensor_scale", &formats::f32, 0, 0};
  }
}

TensorSpec Operand::spec() const {
  if (!has_groups) return along({extent, "k"}, {name, Role::input, type.format, Shape::of(rows, terms)});
  return along({"groups", extent, "k"}, {name, Role::input, type.format, Shape::of(matrices, rows, terms)});
}

TensorSpec Operand::spec_of(const ScaleTensor& scales) const {
  std::vector<int64_t> sizes;
  std::vector<std::string> dims;
  if (scales.height > 0) {
    const auto [down, across] = grid_of(*this, scales).scales_shape();
    const bool follows_rows = scales.height == 1 && scales.layout == ref::ScaleLayout::plain;
    sizes = scales.layout == ref::ScaleLayout::swizzled ? std::vector{across} : std::vector{down, across};
    dims.resize(sizes.size());
    if (follows_rows) dims.front() = extent;
  }
  if (has_groups || sizes.empty()) {
    sizes.insert(sizes.begin(), matrices);
    dims.insert(dims.begin(), has_groups ? "groups" : "");
  }
  TensorSpec spec = along(dims, {scales.name, Role::input, scales.format, Shape::from_dims(sizes)});
  spec.may_be_flat = scales.height == 1 && scales.width == 0;
  return spec;
}

Element Operand::scale_of(const ScaleTensor& scales, int64_t line, int64_t col) const {
  const int64_t matrix = line / rows;
  if (scales.height == 0) return {scales.name, 0, matrix};
  const ref::MxBlocks grid = grid_of(*this, scales);
  const ref::Cell cell =
      grid.scale_of({line % rows / scales.height, scales.width == 0 ? 0 : col / scales.width});
  return {scales.name, matrix * grid.scales_shape().row + cell.row, cell.col};
}

std::vector<ScaleTensor> Operand::scale_tensors() const {
  std::vector<ScaleTensor> all;
  if (block_scales) all.push_back(*block_scales);
  if (row_scales) all.push_back(*row_scales);
  return all;
}

ref::Factors Operand::factors(const Tensors& inputs, int64_t line) const {
  constexpr int64_t kAtOnce = 512;
  const Tensor& elements = inputs.at(name);
  std::vector<float> values(terms);
  std::array<double, kAtOnce> part;
  for (int64_t first = 0; first < terms; first += kAtOnce) {
    const std::span some(part.data(), std::min(kAtOnce, terms - first));
    elements.get_values({line, first}, some);
    std::ranges::transform(some, &values[first], [](double value) { return static_cast<float>(value); });
  }
  const auto scale_at = [&](const ScaleTensor& scales, int64_t col) {
    const Element at = scale_of(scales, line, col);
    return inputs.at(at.tensor).value(at.line, at.col);
  };
  std::vector<float> scales;
  for (int64_t col = 0; block_scales && col < terms; col += block)
    scales.push_back(static_cast<float>(scale_at(*block_scales, col)));
  return {type, std::move(values), std::move(scales), block, row_scales ? scale_at(*row_scales, 0) : 1};
}

Product::Product(const Params& params) : a(params, false), b(params, true), has_bias(params.on("bias")) {
  recipe.to = &params.format("to");
  recipe.order = params.as<ref::SumOrder>("order");
  recipe.has_narrow_partials = params.is("partials", "to") && recipe.to->storage_bits == 16;
  if (is_fp8(*a.type.format) && is_fp8(*b.type.format))
    recipe.accumulate = params.as<ref::Accumulate>("accumulate");
  if (params.is("math", "fast")) return;
  const auto core = ref::tensor_core_of(params.as<ref::TensorCoreModel>("model"), a.type);
  if (!core) return;
  exact = {*core, params["promote"], params["split_k"], params.is("scaling", "rows")};
  // The range that the model stays in, which says where it has nothing to round.
  recipe.order = ref::SumOrder::any;
  recipe.accumulate =
      core->fraction_bits < formats::f32.fraction_bits ? ref::Accumulate::fp8 : ref::Accumulate::f32;
}

std::optional<int64_t> Product::group_of(const Tensors& inputs, int64_t row) const {
  if (!b.has_groups) return 0;
  const auto group = static_cast<int64_t>(inputs.at("group").value(0, row));
  return group >= 0 && group < b.matrices ? std::optional(group) : std::nullopt;
}

}  // namespace lastbit::matmul
