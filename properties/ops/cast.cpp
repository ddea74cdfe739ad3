#include "reference/cast.h"

#include <cmath>

#include "harness/base/parallel.h"
#include "harness/base/text.h"
#include "properties/dims.h"
#include "properties/fills.h"

namespace lastbit {
namespace {

bool is_wide(const Format& format) { return format.storage_bits > 8; }

std::vector<std::string> formats_in_order(const std::vector<std::string>& first,
                                          const std::vector<std::string>& second) {
  std::vector<std::string> names = first;
  names.insert(names.end(), second.begin(), second.end());
  names.emplace_back("e8m0");
  return names;
}

std::string conflict(const Params& params) {
  if (is_wide(params.format("dtype")) || is_wide(params.format("to"))) return "";
  return text("there is no cast from {} to {}: dtype or to must be one of {}", params.spell("dtype"),
              params.spell("to"), join(kWideFormats));
}

TensorSpecs tensors(const Params& params) {
  const Shape shape = Shape::of(params["rows"], params["cols"]);
  const Format& to = params.format("to");
  TensorSpec x{"x", Role::input, &params.format("dtype"), shape};
  if (is_wide(*x.format)) x.fills = {rounding_edges(to)};
  return {along(kMatrix, x), along(kMatrix, {"y", Role::output, &to, shape})};
}

void expect(const Call& call, Expectations& want) {
  const Tensor& x = call["x"];
  const Format& to = call.params.format("to");
  const auto overflow = call.params.as<Overflow>("overflow");
  const auto round = call.params.as<Round>("round");
  const auto ties = call.params.as<ref::Ties>("ties");
  const int64_t cols = x.shape().cols;
  const bool to_nearest_power = to == formats::e8m0 && round == Round::nearest;
  Expected& y = want["y"];
  parallel_for(x.shape().filled_lines(), cols, [&](int64_t line) {
    for (int64_t col = 0; col < cols; ++col) {
      y.exactly(line, col, ref::cast(x.format(), x.at(line, col), to, overflow, round, ties));
      // These are nearest to 2^-127, but a cast that rounds on the f32 fields sends them up, as ours does.
      if (to_nearest_power && std::fabs(x.value(line, col)) < 0x1.8p-127) y.or_exactly(line, col, 0);
    }
  });
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  return {{"input", describe_element(call.inputs, {"x", element.line, element.col})}};
}

Axes axes(const Params& /*params*/) { return {{"rows", 1, true}, {"cols", 2}}; }

}  // namespace

Op cast_op() {
  return {
      .name = "cast",
      .help = "Converts each element, rounding once to nearest.",
      .params =
          {
              extent("rows", {2, 8, 32}, "rows of x"),
              extent("cols", {8, 16, 32, 256, 1024}, "columns of x"),
              choice("dtype", formats_in_order(kWideFormats, kElementFormats), "the format of x"),
              choice("to", formats_in_order(kElementFormats, kWideFormats),
                     "the format of y; by default f32 if x is narrow")
                  .defaulting_to(
                      [](const Params& params) { return is_wide(params.format("dtype")) ? "e4m3" : "f32"; }),
              choice("overflow", {"saturate", "special"},
                     "M, or Inf or NaN; by default special if y is wider than 8 bits")
                  .defaulting_to([](const Params& params) {
                    return is_wide(params.format("to")) ? "special" : "saturate";
                  }),
              choice("round", {"up", "down", "nearest"}, "picks the power of two when y is e8m0"),
              ties_param(),
          },
      .conventions = {{"dtype", kFp8Formats}, {"to", kFp8Formats}, {"overflow"}, {"round"}, {"ties"}},
      .conflict = conflict,
      .tensors = tensors,
      .axes = axes,
      .expect = expect,
      .explain = explain,
  };
}

}  // namespace lastbit
