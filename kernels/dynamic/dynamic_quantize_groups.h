// dynamic_quantize for short groups within a row.
#pragma once

#include "kernels/quantize/groups.h"

namespace lb::ops::dynamic_quantize {

// A matrix that is not empty, with groups of 1 to kLongestGroup columns.
struct GroupCall {
  int64_t rows;
  int64_t cols;
  int group;
  lb_format dtype;
  InputTensor x;
  InputTensor smooth;  // Null data if there is none.
  lb_format smooth_type;
  DynamicQuantizer quantizer;

  template <class Visitor>
  lb_status with_source(const Visitor& visit) const {
    return with_wide_codec(dtype, [&]<class Input>(Input) {
      return smooth.data == nullptr ? visit(Plain<Input>{x}) : visit(Smoothed<Input>{x, smooth, smooth_type});
    });
  }
};

lb_status launch_groups(const GroupCall& call, lb_stream stream);

}  // namespace lb::ops::dynamic_quantize
