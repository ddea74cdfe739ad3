#include <algorithm>

#include "harness/base/parallel.h"

#include "properties/batched.h"
#include "properties/dims.h"
#include "properties/fills.h"
#include "properties/mx_values.h"

namespace lastbit {
namespace {

ref::MxBlocks blocks_of(const Params& params) { return mx_blocks(params, params.is("axis", "rows")); }

// Scales that put the results at the ends of the output's range, where they round, underflow and overflow.
Fill scales_at_range_ends(const Format& element, const Format& to) {
  return [&](Tensor& tensor, Rng& rng) {
    tensor.generate([&](int64_t, int64_t) {
      const int end = rng.one_in(2) ? to.emin() - to.fraction_bits : to.emax();
      return std::clamp(127 + end - rng.between(element.emin() - element.fraction_bits, element.emax() + 1),
                        0, 255);
    });
  };
}

void fill_usual_scales(Tensor& tensor, Rng& rng) {
  tensor.generate([&](int64_t, int64_t) { return rng.between(117, 127); });
}

TensorSpecs tensors(const Params& params) {
  const Shape shape = Shape::of(params["rows"], params["cols"]);
  const bool along_rows = params.is("axis", "rows");
  const Format& element = params.format("format");
  const Format& to = params.format("to");
  TensorSpec y{"y", Role::output, &to, shape};
  y.block = along_rows ? Shape::of(1, ref::kMxBlockLength) : Shape::of(ref::kMxBlockLength, 1);
  y.in_short_block = [blocks = blocks_of(params)](int64_t row, int64_t col) {
    return blocks.is_short(blocks.block_of({row, col}));
  };
  return {along(kMatrix, {"q", Role::input, &element, shape}),
          along(mx_scales_dims(params, along_rows), {"scales",
                                                     Role::input,
                                                     &formats::e8m0,
                                                     mx_scales_shape(params, along_rows),
                                                     {scales_at_range_ends(element, to), fill_usual_scales},
                                                     fill_usual_scales}),
          along(kMatrix, y)};
}

void expect(const Call& call, Expectations& want) {
  const Tensor& q = call["q"];
  const Tensor& scales = call["scales"];
  const Format& to = call.params.format("to");
  const ref::MxBlocks blocks = blocks_of(call.params);
  Expected& y = want["y"];
  parallel_for(q.shape().filled_lines(), q.shape().cols, [&](int64_t row) {
    for (int64_t col = 0; col < q.shape().cols; ++col) {
      const ref::Cell scale = blocks.scale_of(blocks.block_of({row, col}));
      y.exactly(row, col,
                ref::mx_dequantize(q.format(), q.at(row, col), scales.at(scale.row, scale.col), to));
    }
  });
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  const ref::MxBlocks blocks = blocks_of(call.params);
  const ref::Cell scale = blocks.scale_of(blocks.block_of({element.line, element.col}));
  return {{"input", describe_element(call.inputs, {"q", element.line, element.col})},
          {"block", describe_element(call.inputs, {"scales", scale.row, scale.col})}};
}

}  // namespace

Op mx_dequantize_op() {
  Op op{
      .name = "mx_dequantize",
      .help = "Multiplies each element by its block's power-of-two scale.",
      .params =
          {
              extent("rows", {2, 32, 32, 128}, "rows of q"),
              extent("cols", {8, 32, 32, 128, 256}, "columns of q"),
              choice("format", kElementFormats, "the format of q"),
              choice("to", kWideFormats, "the format of y"),
              choice("axis", {"rows", "cols"}, "the way that blocks run"),
              choice("scale_layout", {"plain", "padded", "swizzled"}, "as mx_quantize writes them"),
          },
      .conventions = {{"format", kFp8Formats}},
      .tensors = tensors,
      .axes = mx_axes,
      .format_param = "format",
      .expect = expect,
      .explain = explain,
  };
  return with_batches(std::move(op));
}

}  // namespace lastbit
