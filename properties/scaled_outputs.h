// The codes and scales of a quantizer whose values are known only as ranges, as after an approximate
// activation. Several scales are then legal for a block, and its codes must go with the one that the kernel
// returned. For each block, call expect_scale(), then legal_scale(), then expect_code() under that scale.
#pragma once

#include <bit>

#include "harness/model/op.h"
#include "reference/interval.h"
#include "reference/mx_blocks.h"

namespace lastbit {

// The least and the greatest that a maximum of magnitudes may be.
struct AmaxBounds {
  double low = 0;
  double high = 0;
  bool has_nan = false;
  bool may_have_nan = false;

  void include(const ref::Interval& value);
};

// Each `codes_of` below gives the lowest and the highest code that one number may become. Neither may fall as
// the number rises, so the ends of a range decide.
class ScaledOutputs {
 public:
  ScaledOutputs(const Call& call, Expectations& want, const std::string& codes_name,
                const std::string& scales_name);

  Expected& codes() const { return codes_; }
  Expected& scales() const { return scales_; }

  // The scales that stand for no block.
  void expect_padding(const ref::MxBlocks& layout, bool zeroed) const;

  template <class CodesOf>
  void expect_scale(ref::Cell at, Code reference, const AmaxBounds& amax, const CodesOf& codes_of) const {
    const auto [low, high] = codes_over(amax.low, amax.high, codes_of);
    scales_.within(at.row, at.col, reference, low, high);
  }

  bool has_returned_scales() const { return returned_ != nullptr; }
  std::optional<Code> returned_scale(ref::Cell at) const;
  // The returned scale, if scales() accepts it. If not, judge the codes under the reference's.
  std::optional<Code> legal_scale(ref::Cell at) const;

  // For a value that need not be NaN.
  template <class CodesOf>
  void expect_code(ref::Cell at, Code reference, const ref::Interval& value, const CodesOf& codes_of) const {
    const auto [low, high] = codes_over(value.low, value.high, codes_of);
    value.open ? codes_.open_within(at.row, at.col, reference, low, high)
               : codes_.within(at.row, at.col, reference, low, high);
  }

 private:
  template <class CodesOf>
  static std::pair<Code, Code> codes_over(double least, double most, const CodesOf& codes_of) {
    const auto [low, high] = codes_of(least);
    if (std::bit_cast<std::uint64_t>(least) == std::bit_cast<std::uint64_t>(most)) return {low, high};
    const auto [ignored, highest] = codes_of(most);
    return {low, highest};
  }

  Expected& codes_;
  Expected& scales_;
  const Tensor* returned_;
};

}  // namespace lastbit
