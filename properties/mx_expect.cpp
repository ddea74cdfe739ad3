// What mx_quantize must return: one code for each element, or under math=fast a range of them.
#include <algorithm>
#include <cmath>

#include "harness/base/parallel.h"
#include "properties/mx_outputs.h"
#include "properties/mx_values.h"
#include "reference/interval_sum.h"

namespace lastbit {
namespace {

void expect_axis(const Call& call, const MxValues& values, bool along_rows, Expectations& want) {
  const ref::MxBlocks blocks = mx_blocks(call.params, along_rows);
  const ScaledOutputs scaled(call, want, along_rows ? "q_rows" : "q_cols",
                             along_rows ? "scales_rows" : "scales_cols");
  if (!call.params.is("scale_layout", "plain"))
    scaled.expect_padding(blocks, call.params.is("padding", "zero"));
  const MxOutputs outputs(scaled, mx_recipe(call.params), blocks);
  // Threads take the blocks that start in one row, since two FP4 columns share a byte.
  parallel_for(values.shape().filled_lines(), values.shape().cols, [&](int64_t row) {
    std::array<double, ref::kMxBlockLength> room{};
    for (int64_t col = 0; col < values.shape().cols;) {
      const ref::BlockId id = blocks.block_of({row, col});
      if (blocks.element_of(id, 0).row != row) return;
      const std::span<const double> block = values.block(blocks, id, room);
      if (values.is_approximate()) {
        std::array<ref::Interval, ref::kMxBlockLength> bounds{};
        for (int i = 0; i < std::ssize(block); ++i) bounds[i] = values.w_bounds(blocks.element_of(id, i));
        outputs.expect_ranges(id, block, std::span(bounds).first(block.size()));
      } else {
        outputs.expect_exact(id, block);
      }
      col = blocks.element_of(id, blocks.length_of(id) - 1).col + 1;
    }
  });
}

Code f32_code(double value) { return encode(formats::f32, value, Overflow::special); }

void expect_fast_sum(const MxValues& values, int64_t col, float exact, Expected& dbias) {
  const int64_t rows = values.shape().rows;
  ref::Interval sum{0, 0};
  double magnitudes = 0;
  bool has_inf = false;
  for (int64_t row = 0; row < rows; ++row) {
    const ref::Interval term = values.v_bounds({row, col});
    if (term.must_be_nan()) return dbias.exactly(0, col, formats::f32.nan_code());
    sum = {sum.low + term.low, sum.high + term.high, sum.may_be_nan || term.may_be_nan,
           sum.open || term.open};
    has_inf |= term.must_be_inf();
    magnitudes += term.magnitude();
  }
  // In any order, a term passes through at most `rows` roundings (its own product's, if that is not fused,
  // included). Each term and each partial sum may also be flushed.
  const auto count = static_cast<double>(rows);
  const double error = ref::rounding_error(count * (1 + pow2(-20))) * magnitudes + count * pow2(-125);
  // A sum that has met an overflow stays NaN or Inf, so a finite one is held to the range.
  if (sum.may_be_nan || !(magnitudes + error < max_finite(formats::f32))) dbias.or_not_finite(0, col);
  if (has_inf) return dbias.exactly(0, col, f32_code(exact));
  if (std::isinf(magnitudes)) return dbias.anything(0, col, f32_code(exact));
  const Code low = f32_code(sum.low - error);
  const Code high = f32_code(sum.high + error);
  sum.open ? dbias.open_within(0, col, f32_code(exact), low, high)
           : dbias.within(0, col, f32_code(exact), low, high);
}

void expect_dbias(const MxValues& values, bool fast, Expected& dbias) {
  const int64_t rows = values.shape().rows;
  parallel_for(values.shape().cols, rows, [&](int64_t col) {
    std::vector<float> column(rows);
    for (int64_t row = 0; row < rows; ++row) column[row] = values.v({row, col});
    const float sum = ref::column_sum(column);
    fast&& rows > 0 ? expect_fast_sum(values, col, sum, dbias) : dbias.exactly(0, col, f32_code(sum));
  });
}

void expect_amax(const Call& call, const MxValues& values, Expected& amax) {
  const double stored = call["amax"].value(0, 0);
  const double old = stored < 0 ? 0 : stored;
  AmaxBounds exact;
  exact.include({old, old});
  AmaxBounds bounds = exact;
  call["x"].for_each([&](int64_t row, int64_t col) {
    const double w = values.w({row, col});
    exact.include({w, w});
    bounds.include(values.is_approximate() ? values.w_bounds({row, col}) : ref::Interval{w, w});
  });
  const bool poison = call.params.is("nonfinite", "poison");
  const Code code = f32_code(poison && exact.has_nan ? NAN : exact.high);
  if (!values.is_approximate() || (poison && bounds.has_nan)) return amax.exactly(0, 0, code);
  if (poison && bounds.may_have_nan) amax.or_exactly(0, 0, formats::f32.nan_code());
  amax.within(0, 0, code, f32_code(bounds.low), f32_code(bounds.high));
}

bool is_cancelled(const Call& call) {
  const Params& params = call.params;
  return params.on("noop") && call["noop"].value(0, 0) == 1 && params.is("act", "none") &&
         !params.on("backward") && !params.on("dbias");
}

}  // namespace

void expect_mx_quantize(const Call& call, Expectations& want) {
  const Params& params = call.params;
  if (is_cancelled(call)) {
    for (const TensorSpec& spec : params.op().tensors(params)) {
      if (spec.is_written()) want[spec.name].untouched();
    }
    return;
  }
  const MxValues values(call);
  for (const bool along_rows : {true, false}) {
    if (!params.is("axis", along_rows ? "cols" : "rows")) expect_axis(call, values, along_rows, want);
  }
  if (params.on("dbias")) expect_dbias(values, params.is("math", "fast"), want["dbias"]);
  if (params.on("amax")) expect_amax(call, values, want["amax"]);
}

}  // namespace lastbit
