// What the two kernels of transpose share.
#pragma once

#include "kernels/common/launch.h"
#include "kernels/common/tuning.h"

namespace lb::ops::transpose {

struct Call {
  InputTensor x;
  OutputRows y;
  int64_t batch;
  int64_t rows;
  int64_t cols;
  int element_bytes;
};

constexpr uint32_t narrow(int64_t value) { return static_cast<uint32_t>(value); }

// Calls visit.operator()<Bytes>().
template <class Visitor>
lb_status with_element_bytes(const Call& call, const Visitor& visit) {
  return call.element_bytes == 1   ? visit.template operator()<1>()
         : call.element_bytes == 2 ? visit.template operator()<2>()
                                   : visit.template operator()<4>();
}

lb_status launch_boxes(const Call& call, lb_stream stream);

bool suits_tiles(const Call& call);
lb_status launch_tiles(const Call& call, lb_stream stream);

}  // namespace lb::ops::transpose
