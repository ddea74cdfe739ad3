#include <algorithm>
#include <cmath>

#include "harness/base/parallel.h"
#include "harness/base/text.h"
#include "properties/dims.h"
#include "properties/fills.h"
#include "properties/keep_statistics.h"
#include "properties/softmax_inputs.h"
#include "properties/softmax_rows.h"

namespace lastbit {
namespace {

namespace inputs = softmax_inputs;
using ref::RowKind;
using softmax_rows::line_of;
using softmax_rows::Row;
using softmax_rows::Setup;

// What a visible element of an ordinary row may be, given its fate.
struct Outcome {
  Code exact;
  Code low;
  Code high;
};

Outcome outcome(const Setup& setup, const Row& row, int64_t col, bool kept) {
  const float factor = setup.drop_into_sign ? (kept ? 1.0F : -1.0F) : (kept ? setup.dropout.rescale() : 0);
  const Code exact = setup.code(row.exact.p[col] * factor);
  if (!row.ranges) return {exact, exact, exact};
  const Code from = setup.code(row.ranges->p[col].low * factor);
  const Code to = setup.code(row.ranges->p[col].high * factor);
  return factor < 0 ? Outcome{exact, to, from} : Outcome{exact, from, to};
}

// The range starts at 0, so one holds both fates. Its sign says nothing where the row may be lost.
void expect_coarse(const Setup& setup, const Row& row, int64_t line, int64_t col, bool kept, Expected& y) {
  const Code exact = outcome(setup, row, col, kept).exact;
  const Code low = outcome(setup, row, col, kept && !setup.any_mask()).low;
  const Code high = outcome(setup, row, col, kept || setup.any_mask()).high;
  const bool is_zero = ((low | high) & setup.to.magnitude_mask()) == 0;
  is_zero ? y.within(line, col, exact, low, high) : y.open_within(line, col, exact, low, high);
  if (row.may_overflow()) is_zero ? y.or_exactly(line, col, setup.to.nan_code()) : y.or_not_finite(line, col);
}

void expect_visible(const Setup& setup, const Row& row, int64_t line, int64_t col, bool kept, Expected& y) {
  if (row.ranges && row.ranges->is_coarse) return expect_coarse(setup, row, line, col, kept, y);
  const Outcome due = outcome(setup, row, col, kept);
  if (!setup.fast) {
    y.exactly(line, col, due.exact);
  } else if (setup.drop_into_sign) {
    y.within_keeping_sign(line, col, due.exact, due.low, due.high);
  } else {
    y.within(line, col, due.exact, due.low, due.high);
  }
  if (!setup.any_mask()) return;
  const Outcome other = outcome(setup, row, col, !kept);
  setup.fast ? y.or_within(line, col, other.low, other.high) : y.or_exactly(line, col, other.exact);
}

void expect_y(const Setup& setup, const Row& row, int64_t line, Expected& y) {
  const RowKind kind = row.exact.kind;
  const std::vector<bool> kept = ref::kept_columns(setup.dropout, row.at);
  const bool may_be_nan_row = kind == RowKind::poisoned || row.may_overflow();
  for (int64_t col = 0; col < row.at.cols; ++col) {
    if (kind == RowKind::empty ? setup.empty_is_nan : kind == RowKind::poisoned && row.visible[col]) {
      y.exactly(line, col, setup.to.nan_code());
    } else if (kind == RowKind::ordinary && row.visible[col]) {
      expect_visible(setup, row, line, col, kept[col], y);
    } else if (setup.fast) {
      y.within(line, col, 0, 0, 0);
      if (may_be_nan_row) y.or_exactly(line, col, setup.to.nan_code());
    } else {
      y.exactly(line, col, 0);
    }
  }
}

void expect_lse(const Setup& setup, const Row& row, int64_t line, Expected& lse) {
  const auto code = [](double value) { return encode(formats::f32, value, Overflow::special); };
  const int64_t b = line / setup.x.shape().rows;
  const int64_t i = line % setup.x.shape().rows;
  if (row.may_overflow()) lse.or_not_finite(b, i);
  if (row.ranges)
    return lse.within(b, i, code(row.exact.lse), code(row.ranges->lse.low), code(row.ranges->lse.high));
  lse.exactly(b, i, code(row.exact.lse));
  if (setup.fast && row.exact.kind == RowKind::empty) lse.or_exactly(b, i, code(INFINITY));
}

void expect(const Call& call, Expectations& want) {
  const Setup setup(call);
  Expected& y = want["y"];
  Expected& lse = want["lse"];
  parallel_for(setup.x.shape().lines(), setup.x.shape().cols + 1, [&](int64_t line) {
    const Row row(setup, line);
    expect_y(setup, row, line, y);
    expect_lse(setup, row, line, lse);
  });
}

// A kernel need not take an offset, or a seed of 64 bits, unless the case shows that it does.
std::vector<Params> extra_calls(const Params& params, std::uint64_t entropy) {
  std::vector<Params> others;
  if (!params.is("rng", "unknown") || params.real("dropout") == 0) return others;
  const auto add = [&](const char* name, Value value) {
    if (value != params[name]) others.emplace_back(params).set(name, value);
  };
  add("seed", params["seed"] ^ 1);
  add("seed", params["seed"] & UINT32_MAX);
  if (params["offset"] != 0) add("offset", params["offset"] ^ 1 << 24);
  add("offset", params["offset"] & UINT32_MAX);
  // The last two have seeds that no other case has, so that a run can add up their counts.
  auto fresh = static_cast<Value>(entropy >> 34 << 1);
  if (fresh >> 1 == (params["seed"] & UINT32_MAX) >> 1) fresh ^= 2;
  add("seed", fresh);
  add("seed", fresh + 1);
  return others;
}

std::vector<Statistic> statistics(const Call& call, std::span<const Call> other_calls) {
  const Setup setup(call);
  if (!setup.any_mask()) return {};
  const Shape& shape = setup.x.shape();
  // A kept zero looks like a dropped one, unless the sign tells.
  std::vector<std::uint8_t> tells(shape.elements());
  parallel_for(shape.filled_lines(), shape.cols, [&](int64_t line) {
    const Row row(setup, line);
    if (row.exact.kind != RowKind::ordinary || row.may_overflow()) return;
    for (int64_t col = 0; col < shape.cols; ++col) {
      tells[line * shape.cols + col] =
          row.visible[col] && (setup.drop_into_sign || outcome(setup, row, col, true).low != 0) ? 1 : 0;
    }
  });
  const auto seen_in = [&](const Call& one) {
    const Tensor& y = one.outputs->at("y");
    SeenMask mask{shape, std::vector<Fate>(tells.size())};
    y.for_each([&](int64_t line, int64_t col) {
      const Code code = y.at(line, col);
      const bool kept =
          setup.drop_into_sign ? (code & setup.to.sign_bit()) == 0 : (code & setup.to.magnitude_mask()) != 0;
      const int64_t at = line * shape.cols + col;
      if (tells[at] != 0) mask.fates[at] = kept ? Fate::kept : Fate::dropped;
    });
    return mask;
  };
  std::vector<OtherMask> others;
  for (const Call& other : other_calls) {
    const char* changed = other.params["seed"] != call.params["seed"] ? "seed" : "offset";
    others.push_back({changed, seen_in(other)});
  }
  const std::span<const OtherMask> masks = others;
  const std::size_t fresh = masks.size() - std::min<std::size_t>(masks.size(), 2);
  std::vector<Statistic> all = keep_statistics("y", seen_in(call), setup.dropout.keep(), masks.first(fresh));
  if (masks.empty()) return all;
  for (Statistic& one : keep_statistics("y", masks[fresh].mask, setup.dropout.keep(), masks.last(1))) {
    one.source = other_calls[fresh].params["seed"];
    all.push_back(std::move(one));
  }
  return all;
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  const Setup setup(call);
  const int64_t line = line_of(call, element);
  const Row row(setup, line);
  const std::string visible =
      counted(std::count(row.visible.begin(), row.visible.end(), true), "visible element");
  std::vector<Fact> facts{
      {"row", row.exact.kind == RowKind::empty ? visible + ", and none above -Inf: it is empty"
              : row.exact.kind == RowKind::poisoned
                  ? visible + ", with a NaN or +Inf"
                  : text("{}, maximum {}, lse {}", visible, describe_value(std::ranges::max(row.scores)),
                         describe_value(row.exact.lse))}};
  if (element.tensor != "y") return facts;
  const char* state = !row.visible[element.col]                               ? "hidden"
                      : setup.dropout.probability == 0 || setup.any_mask()    ? "visible"
                      : ref::kept_columns(setup.dropout, row.at)[element.col] ? "visible and kept"
                                                                              : "visible and dropped";
  facts.insert(facts.begin(),
               {"input", text("{}, {}", describe_element(call.inputs, {"x", line, element.col}), state)});
  return facts;
}

// Dropout comes after the normalising, and must pass over a row that has nothing to normalise.
void empty_a_row_under_dropout(const Params& params, Tensors& inputs, Rng& rng) {
  Tensor& x = inputs.at("x");
  if (params.real("dropout") == 0 || x.shape().lines() == 0) return;
  const int64_t line = rng.below(x.shape().lines());
  const Code hidden = encode(x.format(), -HUGE_VAL, Overflow::special);
  for (int64_t col = 0; col < x.shape().cols; ++col) x.set(line, col, hidden);
}

TensorSpecs tensors(const Params& params) {
  const Shape shape = Shape::of(params["batch"], params["rows"], params["cols"]);
  TensorSpecs specs{along(kMatrices, {"x", Role::input, &params.format("dtype"), shape,
                                      inputs::score_fills(params.real("scale"))})};
  if (params.on("lengths")) {
    specs.push_back(along(
        {"batch"}, {"lengths", Role::input, &formats::int32, Shape::of(shape.batch),
                    inputs::length_fills(shape.cols), inputs::constant(static_cast<double>(shape.cols))}));
  }
  if (params.on("mask"))
    specs.push_back(along(
        kMatrices, {"mask", Role::input, &formats::u8, shape, inputs::mask_fills(), inputs::constant(1)}));
  specs.push_back(along(kMatrices, {"y", Role::output, &params.format("to"), shape}));
  specs.push_back(
      along({"batch", "rows"}, {"lse", Role::output, &formats::f32, Shape::of(shape.batch, shape.rows)}));
  return specs;
}

// The number of rows moves a diagonal that starts at the bottom, and may move dropout's counters.
Axes axes(const Params& params) {
  const bool no_dropout = params.real("dropout") == 0;
  return {{"batch", 1, no_dropout}, {"rows", 1, no_dropout && params.is("align", "top_left")}};
}

}  // namespace

Op softmax_op() {
  std::vector<Param> params = inputs::shape_params();
  params.insert(params.end(),
                {choice("to", kWideFormats, "the format of y").defaulting_to([](const Params& p) {
                   return p.spell("dtype");
                 }),
                 inputs::scale_param()});
  std::ranges::copy(inputs::masking_params(), std::back_inserter(params));
  params.insert(params.end(), {choice("dropped", {"zero", "sign"},
                                      "a dropped element is 0 and the rest are rescaled, or it is negated"),
                               inputs::empty_row_param(), inputs::math_param()});
  return {
      .name = "softmax",
      .help = "Normalises the exponentials of each row, with masks and dropout.",
      .params = std::move(params),
      .presets = softmax_rows::presets(),
      .conventions = {{"align"}, {"rng", {}, "unknown"}, {"dropped"}, {"empty_row"}, {"math", {}, "fast"}},
      .tensors = tensors,
      .axes = axes,
      .joint_fills = {empty_a_row_under_dropout},
      .expect = expect,
      .explain = explain,
      .extra_calls = extra_calls,
      .statistics = statistics,
  };
}

}  // namespace lastbit
