// What mx_quantize must return: one code for each element, or under math=fast a range of them.
#include <algorithm>
#include <cmath>

#include "harness/base/parallel.h"
#include "properties/mx_values.h"

namespace lastbit {
namespace {

constexpr int kBlock = ref::kMxBlockLength;

bool is_infinite(const ref::Bounds& value) { return std::isinf(value.low) && value.low == value.high; }

// The expectations for one axis.
class AxisJudge {
 public:
  AxisJudge(const Call& call, const MxValues& values, bool along_rows, Expectations& want)
      : values_(values),
        recipe_(mx_recipe(call.params)),
        blocks_(mx_blocks(call.params, along_rows)),
        q_(want[along_rows ? "q_rows" : "q_cols"]),
        scales_(want[along_rows ? "scales_rows" : "scales_cols"]),
        returned_scales_(call.outputs == nullptr
                             ? nullptr
                             : &call.outputs->at(along_rows ? "scales_rows" : "scales_cols")) {}

  void expect_padding(bool any) const {
    scales_.codes().for_each([&](int64_t row, int64_t col) {
      if (blocks_.block_under({row, col})) return;
      any ? scales_.anything(row, col, 0) : scales_.exactly(row, col, 0);
    });
  }

  // The blocks that start in this row. Threads take whole rows, since two FP4 columns share a byte.
  void expect_blocks_from(int64_t row) const {
    std::array<double, kBlock> room{};
    for (int64_t col = 0; col < values_.shape().cols;) {
      const ref::BlockId id = blocks_.block_of({row, col});
      if (blocks_.element_of(id, 0).row != row) return;
      const std::span<const double> block = values_.block(blocks_, id, room);
      const ref::MxBlock exact = ref::mx_quantize(block, recipe_);
      values_.is_approximate() ? expect_range(id, block, exact) : expect_exact(id, exact);
      col = blocks_.element_of(id, blocks_.length_of(id) - 1).col + 1;
    }
  }

 private:
  void expect_elements(ref::BlockId id, const ref::MxBlock& block, bool open) const {
    const int length = blocks_.length_of(id);
    if (!open) return q_.exactly(strip_of(blocks_, id), std::span(block.codes).first(length));
    for (int i = 0; i < length; ++i) {
      const auto [row, col] = blocks_.element_of(id, i);
      q_.anything(row, col, block.codes[i]);
    }
  }

  void expect_exact(ref::BlockId id, const ref::MxBlock& block) const {
    const ref::Cell at = blocks_.scale_of(id);
    scales_.exactly(at.row, at.col, block.scale);
    // The scale alone marks a poisoned block where the elements have no NaN.
    expect_elements(id, block, block.scale == ref::kPoisonedScale && !recipe_.element->has_nan());
  }

  void expect_range(ref::BlockId id, std::span<const double> block, const ref::MxBlock& exact) const {
    std::array<ref::Bounds, kBlock> bounds{};
    AmaxBounds amax;
    for (int i = 0; i < std::ssize(block); ++i)
      amax.include(bounds[i] = values_.w_bounds(blocks_.element_of(id, i)));
    const ref::Cell at = blocks_.scale_of(id);
    const bool poisons = recipe_.nonfinite == ref::Nonfinite::poison;
    if (poisons && (amax.has_nan || std::ranges::any_of(bounds, is_infinite))) return expect_exact(id, exact);
    const double most = poisons ? std::min(amax.high, max_finite(formats::f32)) : amax.high;
    scales_.within(at.row, at.col, exact.scale, ref::mx_scale(amax.low, recipe_),
                   ref::mx_scale(most, recipe_));
    if (poisons && (amax.may_have_nan || std::isinf(amax.high)))
      scales_.or_exactly(at.row, at.col, ref::kPoisonedScale);

    // Where several scales are legal, the elements are judged against the one returned.
    Code scale = returned_scales_ != nullptr ? returned_scales_->at(at.row, at.col) : exact.scale;
    if (!scales_.accepts(at.row, at.col, scale)) scale = exact.scale;
    if (scale == ref::kPoisonedScale)
      return expect_elements(id, ref::mx_quantize(std::array{double{NAN}}, recipe_),
                             !recipe_.element->has_nan());
    const double multiplier = ref::mx_multiplier(scale, recipe_);
    const auto code = [&](double value) {
      return encode(*recipe_.element, value * multiplier, Overflow::saturate);
    };
    for (int i = 0; i < std::ssize(block); ++i) {
      const auto [row, col] = blocks_.element_of(id, i);
      if (std::isnan(bounds[i].low)) {
        q_.exactly(row, col, code(block[i]));
        continue;
      }
      const Code low = code(bounds[i].low);
      const Code high = code(bounds[i].high);
      // Under a scale that is not poisoned, the reference's NaN is no answer.
      const Code exact_code = poisons && std::isnan(block[i]) ? high : code(block[i]);
      bounds[i].open ? q_.open_within(row, col, exact_code, low, high)
                     : q_.within(row, col, exact_code, low, high);
      if (bounds[i].may_be_nan && !poisons) q_.or_exactly(row, col, code(NAN));
    }
  }

  const MxValues& values_;
  ref::MxRecipe recipe_;
  ref::MxBlocks blocks_;
  Expected& q_;
  Expected& scales_;
  const Tensor* returned_scales_;
};

Code f32_code(double value) { return encode(formats::f32, value, Overflow::special); }

void expect_fast_sum(const MxValues& values, int64_t col, float exact, Expected& dbias) {
  const int64_t rows = values.shape().rows;
  ref::Bounds sum{0, 0};
  double magnitudes = 0;
  bool has_inf = false;
  for (int64_t row = 0; row < rows; ++row) {
    const ref::Bounds term = values.v_bounds({row, col});
    if (std::isnan(term.low)) return dbias.exactly(0, col, formats::f32.nan_code());
    sum = {sum.low + term.low, sum.high + term.high, sum.may_be_nan || term.may_be_nan,
           sum.open || term.open};
    has_inf |= is_infinite(term);
    magnitudes += std::max(std::fabs(term.low), std::fabs(term.high));
  }
  // In any order, a term passes through at most `rows` roundings (its own product's, if that is not fused,
  // included). Each term and each partial sum may also be flushed.
  const auto count = static_cast<double>(rows);
  const double error = std::expm1(count * pow2(-24) * (1 + pow2(-20))) * magnitudes + count * pow2(-125);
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
    bounds.include(values.is_approximate() ? values.w_bounds({row, col}) : ref::Bounds{w, w});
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
    if (params.is("axis", along_rows ? "cols" : "rows")) continue;
    const AxisJudge axis(call, values, along_rows, want);
    if (!params.is("scale_layout", "plain")) axis.expect_padding(params.is("padding", "any"));
    parallel_for(values.shape().filled_lines(), values.shape().cols,
                 [&](int64_t row) { axis.expect_blocks_from(row); });
  }
  if (params.on("dbias")) expect_dbias(values, params.is("math", "fast"), want["dbias"]);
  if (params.on("amax")) expect_amax(call, values, want["amax"]);
}

}  // namespace lastbit
