#include <cmath>

#include "harness/base/parallel.h"
#include "harness/base/text.h"
#include "properties/batched.h"
#include "properties/dims.h"
#include "properties/fills.h"
#include "properties/nvfp4_call.h"
#include "properties/nvfp4_fills.h"

namespace lastbit {
namespace {

constexpr int64_t kBlock = ref::kNvfp4BlockLength;

// Those that a quantizer gives.
void fill_usual_scales(Tensor& tensor, Rng& rng) {
  tensor.generate([&](int64_t, int64_t) { return rng.between(0, formats::e4m3.max_code()); });
}

TensorSpecs tensors(const Params& params) {
  const Shape shape = Shape::of(params["rows"], params["cols"]);
  TensorSpec scales{
      "scales",         Role::input, &formats::e4m3, nvfp4_scales_shape(params), {fill_usual_scales},
      fill_usual_scales};
  if (params.is("scale_layout", "plain")) scales.dims = {"rows", ""};
  TensorSpec y{"y", Role::output, &params.format("to"), shape};
  y.block = Shape::of(1, kBlock);
  y.in_short_block = [=](int64_t, int64_t col) { return col / kBlock == shape.cols / kBlock; };
  return {along(kMatrix, {"q", Role::input, &formats::e2m1, shape}), scales, nvfp4_tensor_scale_input(params),
          along(kMatrix, y)};
}

void expect(const Call& call, Expectations& want) {
  const Tensor& q = call["q"];
  const Tensor& scales = call["scales"];
  const double given = call["tensor_scale"].value(0, 0);
  const ref::TensorScale tensor = nvfp4_tensor_scale(call.params, given);
  const bool is_open = !nvfp4_is_defined(call.params, given);
  const bool fast = call.params.is("math", "fast");
  const ref::MxBlocks layout = nvfp4_layout(call.params);
  const auto code_of = [&to = call.params.format("to")](double value) {
    return encode(to, value, Overflow::special);
  };
  Expected& y = want["y"];
  parallel_for(q.shape().filled_lines(), q.shape().cols, [&](int64_t row) {
    for (int64_t col = 0; col < q.shape().cols; ++col) {
      const ref::Cell at = layout.scale_of({row, col / kBlock});
      const double value = ref::nvfp4_dequantize(q.value(row, col), scales.value(at.row, at.col), tensor);
      const double error = std::fabs(value) * ref::kNvfp4FastError;
      if (is_open) {
        y.anything(row, col, code_of(value));
      } else if (fast && !std::isnan(value)) {
        y.within(row, col, code_of(value), code_of(value - error), code_of(value + error));
      } else {
        y.exactly(row, col, code_of(value));
      }
    }
  });
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  const ref::Cell at = nvfp4_layout(call.params).scale_of({element.line, element.col / kBlock});
  const ref::TensorScale tensor = nvfp4_tensor_scale(call.params, call["tensor_scale"].value(0, 0));
  return {{"input", describe_element(call.inputs, {"q", element.line, element.col})},
          {"tensor", text("{}, so it decodes by {}", describe_element(call.inputs, {"tensor_scale", 0, 0}),
                          describe_value(tensor.decode))},
          {"block", describe_element(call.inputs, {"scales", at.row, at.col})}};
}

}  // namespace

Op nvfp4_dequantize_op() {
  Op op{
      .name = "nvfp4_dequantize",
      .help = "Multiplies each FP4 element by its block's E4M3 scale and by the tensor's f32 scale.",
      .params =
          {
              extent("rows", {2, 32, 128}, "rows of q"),
              extent("cols", {8, 16, 16, 64, 512}, "columns of q"),
              choice("to", kWideFormats, "the format of y"),
              tensor_scale_is_param(),
              bad_scale_param(),
              choice("scale_layout", {"plain", "padded", "swizzled"}, "as nvfp4_quantize writes them"),
              choice("math", {"exact", "fast"}, "one right answer, or the products in any order")
                  .for_user_kernels("fast"),
          },
      .conventions = {{"tensor_scale_is"}, {"bad_scale", {}, "any"}, {"math", {}, "fast"}},
      .tensors = tensors,
      .axes = nvfp4_axes,
      .format_param = "",
      .expect = expect,
      .explain = explain,
  };
  return with_batches(std::move(op), {"tensor_scale"});
}

}  // namespace lastbit
