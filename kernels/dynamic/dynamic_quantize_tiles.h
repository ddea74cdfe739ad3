// dynamic_quantize in groups of several rows.
#pragma once

#include "kernels/quantize/quantizers.h"

namespace lb::ops::dynamic_quantize {

struct TileCall {
  lb_shape matrix;  // Not empty.
  lb_shape group;   // No larger than the matrix.
  lb_format dtype;
  InputTensor x;
  InputTensor smooth;  // Its data may be null.
  lb_format smooth_type;
  DynamicQuantizer quantizer;
  uint32_t* scratch;
};

size_t tile_scratch_bytes(lb_shape matrix, lb_shape group);
lb_status launch_tiles(const TileCall& call, lb_stream stream);

}  // namespace lb::ops::dynamic_quantize
