// What the kernels of mx_quantize share. mx_quantize.cu chooses among them.
#pragma once

#include "kernels/common/formats.h"
#include "kernels/common/launch.h"
#include "kernels/quantize/quantizers.h"
#include "lastbit/device/activation.h"
#include "lastbit/device/magnitudes.h"
#include "lastbit/device/team.h"

namespace lb::ops::mx_quantize {

LB_DEVICE bool is_cancelled(const float* noop) { return noop != nullptr && *noop == 1; }

struct Problem {
  int64_t rows;
  int64_t cols;
  InputTensor x;
  InputTensor grad;     // Null data unless backward.
  MxQuantizer by_rows;  // An axis that is not asked for has the other's recipe, and no outputs.
  MxQuantizer by_cols;
  Activation activation;
  float* block_sums;  // For dbias: [ceil(rows / 32), cols].
  float* amax;
  const float* noop;
};

// What comes before quantizing. It is a template parameter because each step needs more registers, which
// leaves fewer loads in flight. `forward` covers column sums with no activation too.
enum class Fusion { none, forward, backward };

lb_status launch_along_rows(const Problem& problem, lb_format dtype, Fusion fusion, lb_stream stream);
lb_status launch_tiles(const Problem& problem, lb_format dtype, Fusion fusion, lb_stream stream);
lb_status launch_tiles_and_sums(const Problem& problem, lb_format dtype, Fusion fusion, float* dbias,
                                lb_stream stream);

// Raises *amax to the largest of the threads' magnitudes. The whole block must call it, once. Calls on other
// streams may share it, so it is never just stored.
LB_DEVICE void raise_amax(float* amax, uint32_t bits, bool skips_nan) {
  bits = reduce_block<UnsignedMax>(bits, 0);
  if (threadIdx.x != 0) return;
  auto* stored = reinterpret_cast<uint32_t*>(amax);
  uint32_t old = *stored;
  // Only a magnitude orders as its bits do.
  if (old > kInfBits) {
    const bool poisoned = magnitude_bits(float_of(old)) > kInfBits && !skips_nan;
    if (poisoned) return;
    atomicCAS(stored, old, 0);
    old = 0;
  }
  // Most blocks bring nothing new, and looking first spares them the atomic.
  if (bits > old) atomicMax(stored, bits);
}

}  // namespace lb::ops::mx_quantize
