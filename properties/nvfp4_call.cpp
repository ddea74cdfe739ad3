#include "properties/nvfp4_call.h"

#include <algorithm>
#include <cmath>

#include "harness/base/parallel.h"
#include "properties/scaled_outputs.h"

namespace lastbit {
namespace {

using formats::e2m1;
using formats::e4m3;

class Expectation {
 public:
  Expectation(const Call& call, Expectations& want)
      : recipe_(nvfp4_recipe(call.params)),
        tensor_(ref::nvfp4_tensor_scale(call["tensor_scale"].value(0, 0), recipe_)),
        fast_(call.params.is("math", "fast")),
        open_(!nvfp4_is_defined(call.params, call["tensor_scale"].value(0, 0))),
        outputs_(call, want, "q", "scales") {}

  // Padding alone must not make a pass of a call whose values are all open.
  void expect_padding(const ref::MxBlocks& layout, bool zeroed) const {
    outputs_.expect_padding(layout, zeroed && !open_);
  }

  void expect_block(const Nvfp4Block& block, ref::Cell at) const {
    const double amax = ref::max_magnitude(block.values(), recipe_.nonfinite);
    const Code scale = ref::nvfp4_scale(amax, tensor_, recipe_);
    if (open_) {
      outputs_.scales().anything(at.row, at.col, scale);
    } else if (fast_ && std::isfinite(amax)) {
      outputs_.expect_scale(at, scale, {amax, amax}, [&](double largest) {
        return ref::nvfp4_fast_scales(largest, tensor_, recipe_);
      });
      // -0 is accepted wherever 0 is, but the budget knows no scale with a sign.
      const std::optional<Code> chosen = outputs_.legal_scale(at);
      if (chosen && *chosen != e4m3.sign_bit()) return expect_codes(block, *chosen);
    } else {
      outputs_.scales().exactly(at.row, at.col, scale);
    }
    expect_codes(block, scale);
  }

 private:
  void expect_codes(const Nvfp4Block& block, Code scale) const {
    const bool poisoned = is_nan(e4m3, scale);
    const double multiplier = poisoned ? 0 : ref::nvfp4_multiplier(scale, tensor_, recipe_);
    for (int64_t i = 0; i < block.length; ++i) {
      const double value = block.room[i];
      const int64_t col = block.first + i;
      const double scaled = ref::break_tie(ref::nvfp4_scaled(value, multiplier), recipe_.ties);
      const Code code = poisoned ? 0 : encode(e2m1, scaled, Overflow::saturate);
      if (open_ || (fast_ && (poisoned || std::isnan(value)))) {
        outputs_.codes().anything(block.row, col, code);
      } else if (fast_) {
        outputs_.expect_code({block.row, col}, code, {value, value},
                             [&](double end) { return ref::nvfp4_fast_codes(end, scale, tensor_); });
      } else {
        outputs_.codes().exactly(block.row, col, code);
      }
    }
  }

  ref::Nvfp4Recipe recipe_;
  ref::TensorScale tensor_;
  bool fast_;
  bool open_;
  ScaledOutputs outputs_;
};

}  // namespace

Param tensor_scale_is_param() {
  return choice("tensor_scale_is", {"decode", "encode", "amax"},
                "tensor_scale holds d = amax / 2688, e = 2688 / amax, or the tensor's amax");
}

Param bad_scale_param() {
  return choice("bad_scale", {"one", "any"},
                "a tensor_scale that is not positive and finite counts as 1, or is not judged")
      .for_user_kernels("any");
}

ref::Nvfp4Recipe nvfp4_recipe(const Params& params) {
  using Recipe = ref::Nvfp4Recipe;
  return {params.as<Recipe::TensorScaleIs>("tensor_scale_is"),
          params.as<Recipe::ScaleBy>("scale_by"),
          params.as<Recipe::MinScale>("min_scale"),
          params.as<Recipe::Apply>("apply"),
          params.as<ref::Nonfinite>("nonfinite"),
          params.as<ref::Ties>("ties")};
}

ref::TensorScale nvfp4_tensor_scale(const Params& params, double given) {
  return ref::nvfp4_tensor_scale(given, {params.as<ref::Nvfp4Recipe::TensorScaleIs>("tensor_scale_is")});
}

bool nvfp4_is_defined(const Params& params, double tensor_scale) {
  if (ref::is_bad_tensor_scale(tensor_scale)) return params.is("bad_scale", "one");
  return params.is("math", "exact") || ref::nvfp4_has_budget(nvfp4_tensor_scale(params, tensor_scale));
}

ref::MxBlocks nvfp4_layout(const Params& params) {
  return {params["rows"], params["cols"] * (ref::kMxBlockLength / ref::kNvfp4BlockLength), true,
          params.as<ref::ScaleLayout>("scale_layout")};
}

Shape nvfp4_scales_shape(const Params& params) {
  const auto [rows, cols] = nvfp4_layout(params).scales_shape();
  return params.is("scale_layout", "swizzled") ? Shape::of(cols) : Shape::of(rows, cols);
}

// A tile of scales covers 128 rows by 64 columns. Swizzled tiles follow each other along a row first.
Axes nvfp4_axes(const Params& params) {
  if (params.is("scale_layout", "plain")) return {{"rows", 1, true}, {"cols", ref::kNvfp4BlockLength}};
  if (params.is("scale_layout", "swizzled") && params["rows"] > 128) return {{"rows", 128, true}};
  return {{"rows", 128, true}, {"cols", 4 * ref::kNvfp4BlockLength}};
}

Nvfp4Block::Nvfp4Block(const Tensor& x, ref::BlockId id)
    : row(id.lane),
      first(id.block * ref::kNvfp4BlockLength),
      length(std::min<int64_t>(ref::kNvfp4BlockLength, x.shape().cols - first)) {
  x.get_values({row, first}, std::span(room).first(length));
}

bool Nvfp4Block::has_nonfinite() const {
  return !std::isfinite(ref::max_magnitude(values(), ref::Nonfinite::poison));
}

std::optional<Nvfp4Block> nvfp4_block_of(const Call& call, const Element& element) {
  const std::optional<ref::BlockId> id =
      element.tensor == "q" ? ref::BlockId{element.line, element.col / ref::kNvfp4BlockLength}
                            : nvfp4_layout(call.params).block_under({element.line, element.col});
  if (!id) return std::nullopt;
  return Nvfp4Block(call["x"], *id);
}

void expect_nvfp4_quantize(const Call& call, Expectations& want) {
  const Tensor& x = call["x"];
  const ref::MxBlocks layout = nvfp4_layout(call.params);
  const Expectation expectation(call, want);
  if (!call.params.is("scale_layout", "plain"))
    expectation.expect_padding(layout, call.params.is("padding", "zero"));
  parallel_for(x.shape().filled_lines(), x.shape().cols, [&](int64_t row) {
    for (ref::BlockId id{row, 0}; id.block < layout.blocks_in_lane(); ++id.block)
      expectation.expect_block(Nvfp4Block(x, id), layout.scale_of(id));
  });
}

}  // namespace lastbit
