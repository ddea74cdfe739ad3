#include <array>

#include "properties/dims.h"
#include "properties/fills.h"
#include "properties/fused.h"
#include "reference/activation.h"

namespace lastbit {
namespace {

// Every activation leaves 32 as it is, so `up` reaches the quantizer with only its exponent changed.
void aim_at_quantizer(const Params& params, Tensors& inputs, Rng& rng) {
  const Code open_gate = encode(params.format("dtype"), 32, Overflow::saturate);
  inputs.at("x").generate([&](int64_t, int64_t) { return open_gate; });
  const Tensor edges = quantizer_edges(params, rng);
  inputs.at("up").generate([&](int64_t row, int64_t col) {
    return encode(edges.format(), edges.value(row, col) / 32, Overflow::saturate);
  });
}

void calm_up(const Params& /*params*/, Tensors& inputs, Rng& rng) { fill_usual(inputs.at("up"), rng); }

TensorSpecs tensors(const Params& params) {
  const Shape shape = Shape::of(params["rows"], params["cols"]);
  const Format* dtype = &params.format("dtype");
  return {along(kMatrix, {"x", Role::input, dtype, shape, {fill_activation_range}}),
          along(kMatrix, {"up", Role::input, dtype, shape, {fill_usual}})};
}

// gated(act, x, up) for each element of a row.
template <class Gated>
auto row_of(const Call& call, int64_t row, const Gated& gated) {
  using enum ref::Activation;
  const ref::Activation act = std::array{silu, gelu, gelu_erf, relu}.at(call.params["act"]);
  const Tensor& x = call["x"];
  const Tensor& up = call["up"];
  std::vector<decltype(gated(act, 0, 0))> values(x.shape().cols);
  for (int64_t col = 0; col < x.shape().cols; ++col)
    values[col] = gated(act, static_cast<float>(x.value(row, col)), static_cast<float>(up.value(row, col)));
  return values;
}

std::vector<float> exact_row(const Call& call, int64_t row) {
  return row_of(call, row, [](ref::Activation act, float x, float up) { return ref::activate(act, x) * up; });
}

std::vector<ref::Interval> fast_row(const Call& call, int64_t row) {
  return row_of(call, row, [&dtype = call["x"].format()](ref::Activation act, float x, float up) {
    return ref::fast_gated(act, x, up, dtype);
  });
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  return {{"input", describe_element(call.inputs, {"x", element.line, element.col}) + ", " +
                        describe_element(call.inputs, {"up", element.line, element.col})}};
}

}  // namespace

Op glu_quantize_op() {
  Op op{
      .name = "glu_quantize",
      .help = "Multiplies an activation of x by up, and quantizes the result.",
      .params =
          {
              extent("rows", {4, 32, 128}, "rows of x"),
              extent("cols", {8, 32, 128, 128, 512, 2048}, "columns of x"),
              choice("dtype", kWideFormats, "the format of x and up"),
              choice("act", {"silu", "gelu", "gelu_erf", "relu"}, "applied to x; gelu is the tanh form"),
          },
      .presets = glu_quantize_presets(),
      .conventions = {{"act"}},
      .tensors = tensors,
      .axes = quantizer_axes,
      .joint_fills = {calm_up, aim_at_quantizer},
      .explain = explain,
  };
  return ending_in_quantizer(std::move(op), {exact_row, fast_row});
}

}  // namespace lastbit
