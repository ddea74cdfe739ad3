// What a block of values, or of ranges, must become in an MX format. It does not matter what computed them.
#pragma once

#include "properties/scaled_outputs.h"

namespace lastbit {

class MxOutputs {
 public:
  MxOutputs(const ScaledOutputs& outputs, const ref::MxRecipe& recipe, const ref::MxBlocks& blocks)
      : outputs_(outputs), recipe_(recipe), blocks_(blocks) {}

  void expect_exact(ref::BlockId id, std::span<const double> values) const;
  // `values` are the reference's, and `bounds` what a kernel may have in their place.
  void expect_ranges(ref::BlockId id, std::span<const double> values,
                     std::span<const ref::Interval> bounds) const;

 private:
  void expect_codes(ref::BlockId id, const ref::MxBlock& block) const;

  ScaledOutputs outputs_;
  ref::MxRecipe recipe_;
  ref::MxBlocks blocks_;
};

}  // namespace lastbit
