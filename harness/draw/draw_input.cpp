#include "harness/draw/draw_input.h"

#include <algorithm>

#include "harness/draw/fill.h"

namespace lastbit {
namespace {

int64_t draw_position(int64_t extent, Choices& choices) {
  const int64_t where = choices.below(4);
  return where == 0 ? extent - 1 : where == 1 ? 0 : choices.below(extent);
}

// A special value at an end or in any lane, or a run, row or column of zeros among normal ones.
void draw_patch(Tensor& tensor, Choices& choices) {
  const Format& format = tensor.format();
  const Shape& shape = tensor.shape();
  const int64_t line = draw_position(shape.lines(), choices);
  const int64_t col = draw_position(shape.cols, choices);
  const int64_t kind = choices.below(8);
  if (kind < 5) return tensor.set(line, col, choices.pick(special_codes(format)));
  if (kind == 5) return tensor.set(line, col, static_cast<Code>(choices.bits(4)) & format.storage_mask());
  const Code zero = format.has_minus_zero() && choices.one_in(2) ? format.sign_bit() : 0;
  const auto [height, width] = choices.pick<std::pair<int64_t, int64_t>>(
      {{1, 32}, {1, 128}, {1, shape.cols}, {1, shape.cols}, {32, 1}});
  for (int64_t i = line / height * height; i < std::min(round_up(line + 1, height), shape.lines()); ++i) {
    for (int64_t j = col / width * width; j < std::min(round_up(col + 1, width), shape.cols); ++j) {
      tensor.set(i, j, zero);
    }
  }
}

// Gives about half of the tensor to another fill, in bands of rows or of columns.
void mix_in(const Fill& fill, Tensor& tensor, Rng& rng) {
  Tensor other(tensor.format(), tensor.shape());
  fill(other, rng);
  const bool by_lines = tensor.shape().lines() > 1 && !rng.one_in(3);
  const int64_t extent = by_lines ? tensor.shape().lines() : tensor.shape().cols;
  const int64_t band = extent > 128 ? rng.pick({32, 128}) : extent > 32 ? 32 : ceil_div(extent, 2);
  const int64_t phase = rng.below(2);
  tensor.generate([&](int64_t line, int64_t col) {
    return ((by_lines ? line : col) / band % 2 == phase ? other : tensor).at(line, col);
  });
}

}  // namespace

void confine(const TensorSpec& spec, Values values, Tensor& input) {
  if (spec.own_draw) return;
  if (spec.confine)
    input.generate([&](int64_t line, int64_t col) { return spec.confine(input.at(line, col)); });
  restrict_values(input, values);
}

Tensor draw_input(const TensorSpec& spec, Values values, Choices& choices) {
  Tensor tensor(*spec.format, spec.shape);
  if (spec.shape.elements() == 0) return tensor;
  if (spec.own_draw) {
    Rng rng(choices.bits(4));
    spec.own_draw(tensor, rng);
    return tensor;
  }
  // An integer or a single value that has fills of its own is a size, a mask or a factor, of which arbitrary
  // bits test little. Large cases are few and dear, and generic bits would turn most of their long rows into
  // NaN.
  const bool is_setting = spec.format->is_integer() || spec.shape.elements() == 1;
  const bool prefers_own = is_setting || spec.shape.cols > 8192;
  const bool own = !spec.fills.empty() && choices.below(8) >= (prefers_own ? 1 : 4);
  const std::vector<Fill>& fills = own ? spec.fills : generic_fills();
  const Fill& fill = fills[choices.below(std::ssize(fills))];
  Rng rng(choices.bits(4));
  fill(tensor, rng);
  if (!own && !spec.fills.empty() && !spec.format->is_integer() && choices.one_in(2))
    mix_in(spec.fills[choices.below(std::ssize(spec.fills))], tensor, rng);
  const bool spared = own && is_setting && !choices.one_in(4);
  for (int patches = spared ? 0 : choices.pick({0, 0, 0, 1, 1, 2, 3, 6}); patches > 0; --patches)
    draw_patch(tensor, choices);
  confine(spec, values, tensor);
  return tensor;
}

std::optional<Tensors> inputs_drawn_together(const Params& params, Rng& rng) {
  const Op& op = params.op();
  if (!op.draw_inputs) return std::nullopt;
  Tensors inputs;
  for (const TensorSpec& spec : op.tensors(params)) {
    if (spec.is_read()) inputs.try_emplace(spec.name, *spec.format, spec.shape);
  }
  if (!op.draw_inputs(params, inputs, rng)) return std::nullopt;
  return inputs;
}

Tensors typical_inputs(const TensorSpecs& specs, Rng& rng) {
  Tensors inputs;
  for (const TensorSpec& spec : specs) {
    if (!spec.is_read()) continue;
    Tensor& input = inputs.try_emplace(spec.name, *spec.format, spec.shape).first->second;
    spec.typical ? spec.typical(input, rng) : fill_normal(input, rng);
  }
  return inputs;
}

Tensor draw_aimed_input(const TensorSpec& spec, Values values, Choices& choices) {
  if (spec.fills.empty()) return draw_input(spec, values, choices);
  Tensor tensor(*spec.format, spec.shape);
  Rng rng(choices.bits(4));
  choices.pick(spec.fills)(tensor, rng);
  confine(spec, values, tensor);
  return tensor;
}

}  // namespace lastbit
