#include "properties/mx_outputs.h"

#include <algorithm>

#include "properties/mx_values.h"

namespace lastbit {

void MxOutputs::expect_exact(ref::BlockId id, std::span<const double> values) const {
  const ref::MxBlock block = ref::mx_quantize(values, recipe_);
  const ref::Cell at = blocks_.scale_of(id);
  outputs_.scales().exactly(at.row, at.col, block.scale);
  expect_codes(id, block);
}

void MxOutputs::expect_ranges(ref::BlockId id, std::span<const double> values,
                              std::span<const ref::Interval> bounds) const {
  AmaxBounds amax;
  for (const ref::Interval& value : bounds) amax.include(value);
  const bool poisons = recipe_.nonfinite == ref::Nonfinite::poison;
  if (poisons && (amax.has_nan || std::ranges::any_of(bounds, &ref::Interval::must_be_inf)))
    return expect_exact(id, values);

  const ref::Cell at = blocks_.scale_of(id);
  if (poisons && (amax.may_have_nan || std::isinf(amax.high)))
    outputs_.scales().or_exactly(at.row, at.col, ref::kPoisonedScale);
  if (poisons) amax.high = std::min(amax.high, max_finite(formats::f32));
  const Code reference = ref::mx_scale(ref::max_magnitude(values, recipe_.nonfinite), recipe_);
  outputs_.expect_scale(at, reference, amax, [&](double largest) {
    const Code scale = ref::mx_scale(largest, recipe_);
    return std::pair(scale, scale);
  });

  const Code scale = outputs_.legal_scale(at).value_or(reference);
  if (scale == ref::kPoisonedScale)
    return expect_codes(id, ref::mx_quantize(std::array{double{NAN}}, recipe_));
  const double multiplier = ref::mx_multiplier(scale, recipe_);
  const auto code = [&](double value) {
    return encode(*recipe_.element, ref::break_tie(value * multiplier, recipe_.ties), Overflow::saturate);
  };
  for (int i = 0; i < std::ssize(values); ++i) {
    const ref::Cell cell = blocks_.element_of(id, i);
    if (bounds[i].must_be_nan()) {
      outputs_.codes().exactly(cell.row, cell.col, code(values[i]));
      continue;
    }
    // Under a scale that is not poisoned, the reference's NaN is no answer.
    const double typical = poisons && std::isnan(values[i]) ? bounds[i].high : values[i];
    outputs_.expect_code(cell, code(typical), bounds[i], [&](double value) {
      const Code only = code(value);
      return std::pair(only, only);
    });
    if (bounds[i].may_be_nan && !poisons) outputs_.codes().or_exactly(cell.row, cell.col, code(NAN));
  }
}

void MxOutputs::expect_codes(ref::BlockId id, const ref::MxBlock& block) const {
  const int length = blocks_.length_of(id);
  // The scale alone marks a poisoned block where the elements have no NaN.
  if (block.scale != ref::kPoisonedScale || recipe_.element->has_nan())
    return outputs_.codes().exactly(strip_of(blocks_, id), std::span(block.codes).first(length));
  for (int i = 0; i < length; ++i) {
    const auto [row, col] = blocks_.element_of(id, i);
    outputs_.codes().anything(row, col, block.codes[i]);
  }
}

}  // namespace lastbit
