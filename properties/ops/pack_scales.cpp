#include <algorithm>

#include "harness/base/parallel.h"
#include "properties/dims.h"
#include "properties/packed_scales.h"

namespace lastbit {
namespace {

constexpr int64_t kWord = ref::kScalesPerWord;

struct Extents {
  explicit Extents(const Params& params)
      : batch(params["batch"]), mn(params["rows"]), k(params["cols"]), mn_major(params.is("major", "mn")) {}

  int64_t words() const { return ceil_div(k, kWord); }

  // Of the word in line `line` and column `m` of the output.
  WordSource source(int64_t line, int64_t m) const {
    const int64_t group = line / words();
    const int64_t first = line % words() * kWord;
    const int64_t count = m < mn ? std::min(kWord, k - first) : 0;
    return mn_major ? WordSource{group * k + first, m, count, true}
                    : WordSource{group * mn + m, first, count, false};
  }

  int64_t batch;
  int64_t mn;
  int64_t k;
  bool mn_major;
};

TensorSpecs tensors(const Params& params) {
  const Extents extents(params);
  const auto [batch, mn, k, mn_major] = extents;
  TensorSpec packed{"packed", Role::output, &formats::int32,
                    Shape::of(batch, extents.words(), round_up(mn, kWord))};
  packed.in_short_block = [=](int64_t, int64_t col) { return col >= mn / kWord * kWord; };
  packed.dims = {"batch", "", ""};
  return {mn_major ? along({"batch", "cols", "rows"}, scales_input(Shape::of(batch, k, mn)))
                   : along(kMatrices, scales_input(Shape::of(batch, mn, k))),
          packed};
}

void expect(const Call& call, Expectations& want) {
  const Tensor& x = call["x"];
  const Extents extents(call.params);
  const bool padding_is_open = call.params.is("padding", "any");
  Expected& packed = want["packed"];
  const Shape& shape = packed.codes().shape();
  parallel_for(shape.filled_lines(), kWord * shape.cols, [&](int64_t line) {
    for (int64_t m = 0; m < shape.cols; ++m) {
      const Code word = extents.source(line, m).pack(x);
      m >= extents.mn&& padding_is_open ? packed.anything(line, m, word) : packed.exactly(line, m, word);
    }
  });
}

WordSource source_of(const Call& call, const Element& element) {
  return Extents(call.params).source(element.line, element.col);
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  return {{"input", source_of(call, element).describe(call.inputs)}};
}

Axes axes(const Params& /*params*/) { return {{"batch", 1, true}, {"rows", kWord}, {"cols", kWord}}; }

}  // namespace

Op pack_scales_op() {
  return {
      .name = "pack_scales",
      .help = "Packs the exponents of f32 scales four to a word, with MN adjacent.",
      .params =
          {
              extent("batch", {2}, "G, the number of matrices"),
              extent("rows", {4, 32, 48, 128}, "MN, whichever the major"),
              extent("cols", {4, 4, 8, 64}, "K, the scales for each m"),
              choice("major", {"k", "mn"}, "x is [batch, rows, cols], or [batch, cols, rows]"),
              choice("padding", {"zero", "any"}, "whether the words past MN must be zero"),
          },
      .presets = {deepgemm_packer({"padding=any"}, source_of)},
      .conventions = {{"padding", {}, "any"}},
      .tensors = tensors,
      .axes = axes,
      .expect = expect,
      .explain = explain,
  };
}

}  // namespace lastbit
