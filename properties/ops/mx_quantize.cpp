#include <algorithm>
#include <cmath>

#include "harness/parallel.h"
#include "harness/text.h"
#include "properties/fills.h"
#include "reference/mx.h"

namespace lastbit {
namespace {

constexpr int64_t kBlock = ref::kMxBlockLength;

ref::MxRecipe recipe_of(const Params& params) {
  return {&params.format("to"), params.as<ref::ScaleRule>("rule"), params.as<ref::Nonfinite>("nonfinite"),
          params.as<ref::ZeroScale>("zero_scale")};
}

// The values of the block that starts at `first`.
std::span<const double> read_block(const Tensor& x, int64_t line, int64_t first,
                                   std::array<double, kBlock>& room) {
  const int64_t length = std::min(kBlock, x.shape().cols - first);
  for (int64_t i = 0; i < length; ++i) room[i] = x.value(line, first + i);
  return std::span(room).first(length);
}

TensorSpecs tensors(const Params& params) {
  const int64_t rows = params["rows"];
  const int64_t cols = params["cols"];
  const Format& to = params.format("to");
  TensorSpec x{
      "x", Role::input, &params.format("dtype"), Shape::of(rows, cols), {scale_edges(to, 1, kBlock)}};
  TensorSpec q{"q_rows", Role::output, &to, x.shape};
  TensorSpec scales{"scales_rows", Role::output, &formats::e8m0, Shape::of(rows, ceil_div(cols, kBlock))};
  scales.is_scale = true;
  if (cols % kBlock != 0) {
    q.short_block_col = cols / kBlock * kBlock;
    scales.short_block_col = cols / kBlock;
  }
  return {x, q, scales};
}

void expect(const Call& call, Want& want) {
  const Tensor& x = call["x"];
  const ref::MxRecipe recipe = recipe_of(call.params);
  Expected& q = want["q_rows"];
  Expected& scales = want["scales_rows"];
  parallel_for(x.shape().filled_lines(), x.shape().cols, [&](int64_t line) {
    std::array<double, kBlock> room{};
    for (int64_t first = 0; first < x.shape().cols; first += kBlock) {
      const std::span<const double> values = read_block(x, line, first, room);
      const ref::MxBlock block = ref::mx_quantize(values, recipe);
      scales.exactly(line, first / kBlock, block.scale);
      // The scale alone marks a poisoned block where the elements have no NaN.
      const bool open = block.scale == ref::kPoisonedScale && !recipe.element->has_nan();
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        open ? q.anything(line, first + i, block.codes[i]) : q.exactly(line, first + i, block.codes[i]);
      }
    }
  });
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  const Tensor& x = call["x"];
  const ref::MxRecipe recipe = recipe_of(call.params);
  const bool is_scale = element.tensor == "scales_rows";
  const int64_t first = is_scale ? element.col * kBlock : element.col / kBlock * kBlock;
  std::array<double, kBlock> room{};
  const std::span<const double> values = read_block(x, element.line, first, room);
  const double amax = ref::max_magnitude(values, recipe.nonfinite);
  const Code scale = ref::mx_scale(amax, recipe);

  // For a scale, the input to show is the one that decides it.
  const auto decisive = std::ranges::find_if(
      values, [&](double value) { return std::isnan(amax) ? std::isnan(value) : std::fabs(value) == amax; });
  const int64_t col =
      !is_scale ? element.col : first + (decisive == values.end() ? 0 : decisive - values.begin());
  std::vector<Fact> facts{
      {"input", describe_element(call.inputs, {"x", element.line, col})},
      {"block", text("x[{}, {}..{}], amax {}, scale {}", element.line, first, first + std::ssize(values) - 1,
                     describe_code(x.format(), encode(x.format(), amax, Overflow::special)),
                     describe_code(formats::e8m0, scale))}};
  if (!is_scale && scale != ref::kPoisonedScale) {
    facts.push_back(
        {"scaled", describe_value(x.value(element.line, col) * ref::mx_multiplier(scale, recipe))});
  }
  return facts;
}

}  // namespace

Op mx_quantize_op() {
  return {
      .name = "mx_quantize",
      .help = "Quantizes blocks of 32 elements, each under one power-of-two scale.",
      .params =
          {
              extent("rows", {2, 32, 128}, "rows of x"),
              extent("cols", {8, 32, 32, 128, 256}, "columns of x"),
              choice("dtype", kWideFormats, "the format of x"),
              choice("to", kElementFormats, "the format of the elements"),
              choice("rule", {"rceil", "floor", "ceil", "even"},
                     "how a block's largest magnitude sets its scale"),
              choice("nonfinite", {"poison", "skip"}, "whether a NaN or Inf makes its whole block NaN"),
              choice("zero_scale", {"exact", "one"}, "the multiplier under scale byte 0: 2^127, or 1"),
          },
      .tensors = tensors,
      .expect = expect,
      .explain = explain,
  };
}

}  // namespace lastbit
