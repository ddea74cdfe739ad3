#include <algorithm>
#include <cmath>

#include "harness/base/parallel.h"
#include "harness/base/text.h"
#include "properties/dims.h"
#include "properties/fills.h"
#include "properties/fused.h"
#include "reference/dynamic_budget.h"
#include "reference/norm.h"

namespace lastbit {
namespace {

// Each row has a pattern of its own, so that a kernel that mixes up two rows' statistics is wrong.
void fill_rows(Tensor& tensor, Rng& rng) {
  const int64_t cols = tensor.shape().cols;
  for (int64_t row = 0; row < tensor.shape().filled_lines(); ++row) {
    // About 2^-10, eps is as large as the variance. From 2^8, a square overflows f16.
    const double spread = pow2(rng.pick({0, 0, 3, 9, -8, -10, -12, rng.between(-20, 12)}));
    // A mean far from 0 cancels in a variance that is taken from squares. In bf16, that shows only in a row
    // that is flat but for a few single steps.
    const bool is_flat = rng.one_in(4);
    const double mean = is_flat ? rng.between(130, 253) : rng.pick({0, 0, 0, 0, 1, -1000});
    // Whole numbers add up exactly in any order, so that one of them counts even in a long row.
    const bool is_whole = is_flat || rng.one_in(3);
    const int64_t outlier = is_flat ? -1 : rng.pick<int64_t>({-1, -1, 0, cols - 1, rng.below(cols)});
    for (int64_t col = 0; col < cols; ++col) {
      double value = is_whole ? rng.between(-2, 2) : rng.normal();
      if (col == outlier) value = 256;
      if (is_flat && !rng.one_in(16)) value = 0;
      tensor.set(row, col, encode(tensor.format(), (mean + value) * spread, Overflow::saturate));
    }
  }
}

void fill_near_one(Tensor& tensor, Rng& rng) {
  tensor.generate(
      [&](int64_t, int64_t) { return encode(tensor.format(), 1 + rng.normal() / 4, Overflow::saturate); });
}

// Wild weights or addends hide a row's statistics, and each input gets wild data half of the time.
void calm_all_but_x(const Params& /*params*/, Tensors& inputs, Rng& rng) {
  for (auto& [name, tensor] : inputs) {
    if (name != "x") (name == "weight" ? fill_near_one : fill_usual)(tensor, rng);
  }
}

// Rows that normalize to 1 and -1, so that the weights reach the quantizer as they are.
void aim_at_quantizer(const Params& params, Tensors& inputs, Rng& rng) {
  for (auto& [name, tensor] : inputs) {
    tensor.generate([&, is_x = name == "x"](int64_t row, int64_t col) {
      return encode(params.format("dtype"),
                    !is_x                  ? 0
                    : (row + col) % 2 == 0 ? 1024
                                           : -1024,
                    Overflow::saturate);
    });
  }
  Params one_row = params;
  one_row.set("rows", 1);
  std::ranges::copy(quantizer_edges(one_row, rng).bytes(), inputs.at("weight").bytes().begin());
}

TensorSpecs tensors(const Params& params) {
  const Shape shape = Shape::of(params["rows"], params["cols"]);
  const Format* dtype = &params.format("dtype");
  const Shape row = Shape::of(shape.cols);
  TensorSpecs specs{along(kMatrix, {"x", Role::input, dtype, shape, {fill_rows}}),
                    along({"cols"}, {"weight", Role::input, dtype, row, {fill_near_one}, fill_near_one})};
  if (params.on("bias")) specs.push_back(along({"cols"}, {"bias", Role::input, dtype, row, {fill_usual}}));
  if (params.on("residual")) {
    specs.push_back(along(kMatrix, {"residual", Role::input, dtype, shape, {fill_rows, fill_usual}}));
    specs.push_back(along(kMatrix, {"residual_out", Role::output, dtype, shape}));
  }
  return specs;
}

ref::NormRow row_of(const Call& call, int64_t row) {
  const auto line_of = [&](const std::string& name, int64_t line) {
    std::vector<double> values(call.inputs.contains(name) ? call.params["cols"] : 0);
    if (!values.empty()) call[name].get_values({line, 0}, values);
    return values;
  };
  return {&call["x"].format(),     call.params.as<ref::Norm>("norm"),
          call.params.real("eps"), line_of("x", row),
          line_of("weight", 0),    line_of("bias", 0),
          line_of("residual", row)};
}

void expect_residual(const Call& call, Expectations& want) {
  if (!call.params.on("residual")) return;
  const Tensor& x = call["x"];
  const Tensor& residual = call["residual"];
  const bool may_flush = call.params.is("math", "fast");
  const auto flushed = [](double value) { return ref::flushable_value(value, 1).flushed; };
  const auto sum = [&](double a, double b) { return ref::residual_sum(a, b, x.format()); };
  Expected& out = want["residual_out"];
  parallel_for(x.shape().filled_lines(), x.shape().cols, [&](int64_t row) {
    for (int64_t col = 0; col < x.shape().cols; ++col) {
      const double a = x.value(row, col);
      const double b = residual.value(row, col);
      const Code kept = encode(x.format(), sum(a, b), Overflow::special);
      out.exactly(row, col, kept);
      if (!may_flush) continue;
      const Code other = encode(x.format(), flushed(sum(flushed(a), flushed(b))), Overflow::special);
      if (other != kept) out.or_exactly(row, col, other);
    }
  });
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  std::vector<std::string> inputs;
  for (const std::string name : {"x", "residual", "weight", "bias"}) {
    const bool is_matrix = name == "x" || name == "residual";
    if (call.inputs.contains(name) && (is_matrix || element.tensor != "residual_out"))
      inputs.push_back(describe_element(call.inputs, {name, is_matrix ? element.line : 0, element.col}));
  }
  return {{"input", join(inputs)}};
}

// More columns would change the mean.
Axes axes(const Params& params) {
  Axes cuts = quantizer_axes(params);
  std::erase_if(cuts, [](const Axis& axis) { return axis.extent == "cols"; });
  return cuts;
}

}  // namespace

Op norm_quantize_op() {
  Op op{
      .name = "norm_quantize",
      .help = "Normalizes each row, perhaps after adding a residual, and quantizes the result.",
      .params =
          {
              extent("rows", {4, 32, 128}, "rows of x"),
              extent("cols", {8, 32, 128, 128, 512, 2048}, "columns of x"),
              choice("dtype", kWideFormats, "the format of x and of the other inputs"),
              choice("norm", {"rms", "layer"}, "layer subtracts the row's mean first"),
              real("eps", {1e-6F, 1e-6F, 1e-5F, 1e-5F, 1e-12F, 0.25F}, 0x1p-126F, 0x1p64F,
                   "added to the mean square, under the root"),
              on_off("bias", "add the input `bias` last"),
              on_off("residual", "add the input `residual` first, and give the sum as residual_out"),
          },
      .presets = norm_quantize_presets(),
      .conventions = {{"norm"}, {"eps", {"1e-5", "1e-6", "1e-8", "1e-12", "0x1p-23"}}},
      .tensors = tensors,
      .axes = axes,
      .joint_fills = {calm_all_but_x, calm_all_but_x, aim_at_quantizer},
      .expect = expect_residual,
      .explain = explain,
  };
  return ending_in_quantizer(
      std::move(op), {[](const Call& call, int64_t row) { return ref::normalized(row_of(call, row)); },
                      [](const Call& call, int64_t row) { return ref::fast_normalized(row_of(call, row)); }});
}

}  // namespace lastbit
