#include <cmath>

#include "harness/base/parallel.h"
#include "harness/base/text.h"
#include "properties/dims.h"
#include "properties/softmax_inputs.h"
#include "reference/softmax_ranges.h"

namespace lastbit {
namespace {

namespace inputs = softmax_inputs;

TensorSpecs tensors(const Params& params) {
  const Shape shape = Shape::of(params["batch"], params["rows"], params["cols"]);
  const Format* format = &params.format("dtype");
  const Fill typical = inputs::probabilities(0, params.real("dropout"));
  TensorSpecs specs{
      along(kMatrices,
            {"y", Role::input, format, shape, {typical, inputs::probabilities(0.3, 0.3)}, typical}),
      along(kMatrices, {"dy",
                        Role::input,
                        format,
                        shape,
                        {inputs::fill_nearly_constant, inputs::score_fills(1).front()}})};
  // Only dropout sets a sign bit. The exact recipe says what one means all the same.
  if (params.real("dropout") == 0 && params.is("math", "fast"))
    specs.front().confine = [format](Code code) { return code & format->magnitude_mask(); };
  if (params.on("dp_sum"))
    specs.push_back(
        along({"batch", "rows"}, {"dp_sum", Role::input, &formats::f32, Shape::of(shape.batch, shape.rows)}));
  specs.push_back(along(kMatrices, {"dx", Role::output, format, shape}));
  return specs;
}

void expect_range(Expected& dx, int64_t line, int64_t col, Code exact, const ref::GradientRange& range) {
  using Kind = ref::GradientRange::Kind;
  const Format& format = dx.codes().format();
  if (range.kind == Kind::anything) return dx.anything(line, col, exact);
  if (range.kind == Kind::nan) return dx.exactly(line, col, format.nan_code());
  const Code low = encode(format, range.range.low, Overflow::special);
  const Code high = encode(format, range.range.high, Overflow::special);
  if (range.kind == Kind::not_finite) {
    dx.exactly(line, col, exact);
  } else if (decode(format, low) == -INFINITY && decode(format, high) == INFINITY) {
    dx.open_within(line, col, exact, low, high);
  } else {
    dx.within(line, col, exact, low, high);
  }
  if (range.kind == Kind::range_or_nan) dx.or_exactly(line, col, format.nan_code());
  if (range.kind == Kind::range_or_not_finite || range.kind == Kind::not_finite) dx.or_not_finite(line, col);
}

void expect(const Call& call, Expectations& want) {
  const Tensor& y = call["y"];
  const Tensor& dy = call["dy"];
  const Tensor* dp_sum = call.params.on("dp_sum") ? &call["dp_sum"] : nullptr;
  const Shape& shape = y.shape();
  const float scale = call.params.real("scale");
  const float dropout = call.params.real("dropout");
  const float rescale = ref::Dropout{dropout}.rescale();
  const bool fast = call.params.is("math", "fast");
  Expected& dx = want["dx"];
  parallel_for(shape.filled_lines(), shape.cols, [&](int64_t line) {
    const std::vector<float> y_row = inputs::read_row(y, line);
    const std::vector<float> dy_row = inputs::read_row(dy, line);
    const float given =
        dp_sum != nullptr ? static_cast<float>(dp_sum->value(line / shape.rows, line % shape.rows)) : 0;
    const ref::GradientRow row{y_row, dy_row,  dp_sum != nullptr ? &given : nullptr,
                               scale, rescale, dropout > 0};
    const std::vector<float> exact = ref::softmax_backward(row);
    const auto ranges = fast ? ref::softmax_backward_ranges(row) : std::vector<ref::GradientRange>();
    for (int64_t col = 0; col < shape.cols; ++col) {
      const Code code = encode(y.format(), exact[col], Overflow::special);
      fast ? expect_range(dx, line, col, code, ranges[col]) : dx.exactly(line, col, code);
    }
  });
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  std::vector<std::string> parts{describe_element(call.inputs, {"y", element.line, element.col}),
                                 describe_element(call.inputs, {"dy", element.line, element.col})};
  if (call.params.on("dp_sum")) {
    const int64_t rows = call.params["rows"];
    parts.push_back(describe_element(call.inputs, {"dp_sum", element.line / rows, element.line % rows}));
  }
  return {{"input", join(parts)}};
}

Axes axes(const Params& /*params*/) { return {{"batch", 1, true}, {"rows", 1, true}}; }

}  // namespace

Op softmax_backward_op() {
  std::vector<Param> params = inputs::shape_params();
  params.insert(params.end(), {inputs::scale_param(), inputs::dropout_param(),
                               on_off("dp_sum", "takes each row's sum of P * g, instead of computing it"),
                               inputs::math_param()});
  return {
      .name = "softmax_backward",
      .help =
          "The gradient of softmax and dropout, from probabilities whose sign bits mark the dropped ones.",
      .params = std::move(params),
      .conventions = {{"math", {}, "fast"}},
      .tensors = tensors,
      .axes = axes,
      .expect = expect,
      .explain = explain,
  };
}

}  // namespace lastbit
