#include "properties/scaled_outputs.h"

#include <algorithm>
#include <cmath>

namespace lastbit {

void AmaxBounds::include(const ref::Interval& value) {
  has_nan |= value.must_be_nan();
  may_have_nan |= value.holds_nan();
  if (value.must_be_nan()) return;
  if (!value.may_be_nan) low = std::max(low, value.least_magnitude());
  high = std::max(high, value.magnitude());
}

ScaledOutputs::ScaledOutputs(const Call& call, Expectations& want, const std::string& codes_name,
                             const std::string& scales_name)
    : codes_(want[codes_name]),
      scales_(want[scales_name]),
      returned_(call.outputs != nullptr && call.outputs->contains(scales_name)
                    ? &call.outputs->at(scales_name)
                    : nullptr) {}

void ScaledOutputs::expect_padding(const ref::MxBlocks& layout, bool zeroed) const {
  scales_.codes().for_each([&](int64_t row, int64_t col) {
    if (!layout.block_under({row, col}))
      zeroed ? scales_.exactly(row, col, 0) : scales_.anything(row, col, 0);
  });
}

std::optional<Code> ScaledOutputs::returned_scale(ref::Cell at) const {
  if (returned_ == nullptr) return std::nullopt;
  return returned_->at(at.row, at.col);
}

std::optional<Code> ScaledOutputs::legal_scale(ref::Cell at) const {
  const std::optional<Code> scale = returned_scale(at);
  return scale && scales_.accepts(at.row, at.col, *scale) ? scale : std::nullopt;
}

}  // namespace lastbit
