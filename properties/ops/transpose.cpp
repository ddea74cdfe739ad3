#include "reference/transpose.h"

#include <algorithm>

#include "harness/base/parallel.h"
#include "harness/model/op.h"
#include "properties/dims.h"

namespace lastbit {
namespace {

// Neighbours differ, so an element in the wrong place shows.
void fill_any_bits(Tensor& x, Rng& rng) {
  const std::uint64_t seed = rng.next();
  const Shape& shape = x.shape();
  parallel_for(shape.filled_lines(), shape.cols, [&](int64_t line) {
    Rng row(hash(seed, line));
    for (int64_t col = 0; col < shape.cols; ++col) x.set(line, col, static_cast<Code>(row.next()));
  });
}

TensorSpecs tensors(const Params& params) {
  const Format* format = &params.format("dtype");
  const Shape shape = Shape::of(params["batch"], params["rows"], params["cols"]);
  TensorSpec y{"y", Role::output, format, Shape::of(shape.batch, shape.cols, shape.rows)};
  y.nan_bits_matter = true;
  y.dims = {"batch", "cols", "rows"};
  return {along(kMatrices, {"x", Role::input, format, shape, {fill_any_bits}, fill_any_bits}), y};
}

void expect(const Call& call, Expectations& want) {
  const Tensor& x = call["x"];
  const int64_t rows = x.shape().rows;
  const int64_t cols = x.shape().cols;
  Expected& y = want["y"];
  const int64_t lines = y.codes().shape().filled_lines();
  // Bands of y read x by whole cache lines.
  constexpr int64_t kBand = 16;
  parallel_for(ceil_div(lines, kBand), kBand * rows, [&](int64_t band) {
    for (int64_t first = 0; first < rows; first += kBand) {
      for (int64_t line = band * kBand; line < std::min((band + 1) * kBand, lines); ++line) {
        for (int64_t col = first; col < std::min(first + kBand, rows); ++col) {
          const ref::Position source = ref::transpose_source({line, col}, rows, cols);
          y.exactly(line, col, x.at(source.line, source.col));
        }
      }
    }
  });
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  const Shape& shape = call["x"].shape();
  const ref::Position source = ref::transpose_source({element.line, element.col}, shape.rows, shape.cols);
  return {{"input", describe_element(call.inputs, {"x", source.line, source.col})}};
}

Axes axes(const Params& /*params*/) { return {{"batch", 1, true}, {"rows"}, {"cols"}}; }

}  // namespace

Op transpose_op() {
  return {
      .name = "transpose",
      .help = "Transposes each matrix of a batch, bit for bit.",
      .params =
          {
              extent("batch", {2}, "the number of matrices"),
              extent("rows", {4, 16, 60, 64, 120, 128, 240}, "rows of x"),
              extent("cols", {4, 16, 64, 128}, "columns of x"),
              choice("dtype",
                     {"f32", "bf16", "f16", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0", "int8", "int16",
                      "int32", "u8", "u16", "u32"},
                     "the format of x and y, of which only the width matters"),
          },
      .tensors = tensors,
      .axes = axes,
      .expect = expect,
      .explain = explain,
  };
}

}  // namespace lastbit
