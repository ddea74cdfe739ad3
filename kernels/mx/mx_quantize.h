// What the kernels of mx_quantize share. mx_quantize.cu chooses among them.
#pragma once

#include "kernels/common/formats.h"
#include "kernels/common/launch.h"
#include "kernels/quantize/quantizers.h"
#include "lastbit/device/activation.h"
#include "lastbit/device/magnitudes.h"
#include "lastbit/device/team.h"

namespace lb::ops::mx_quantize {

// The outputs of one axis. Their data is null if it was not asked for.
struct Quantized {
  OutputRows q;
  OutputRows scales;
  ScaleMap map;

  LB_DEVICE bool wanted() const { return q.data != nullptr; }
  LB_DEVICE void store_scale(int64_t lane, int64_t block, uint32_t scale) const {
    *map.at(scales, lane, block) = static_cast<uint8_t>(scale);
  }
};

LB_DEVICE bool is_cancelled(const float* noop) { return noop != nullptr && *noop == 1; }

struct Problem {
  int64_t rows;
  int64_t cols;
  InputTensor x;
  InputTensor grad;  // Null data unless backward.
  Quantized by_rows;
  Quantized by_cols;
  MxScaler scaler;
  Encoder encoder;
  Activation activation;
  float* block_sums;  // For dbias: [ceil(rows / 32), cols].
  float* amax;
  const float* noop;

  LB_DEVICE bool cancelled() const { return is_cancelled(noop); }
};

// What comes before quantizing. It is a template parameter because each step needs more registers, which
// leaves fewer loads in flight. `forward` covers column sums with no activation too.
enum class Fusion { none, forward, backward };

lb_status launch_along_rows(const Problem& problem, const MxQuantizer& quantizer, lb_format dtype,
                            Fusion fusion, lb_stream stream);
LaunchShape shape_of_tiles(const Problem& problem);
lb_status launch_tiles(const Problem& problem, lb_format dtype, Fusion fusion, lb_stream stream);

// Calls visit.operator()<Input, Fused>().
template <class Visitor>
lb_status with_variant(lb_format dtype, Fusion fusion, const Visitor& visit) {
  return with_wide_codec(dtype, [&]<class Input>(Input) {
    if (fusion == Fusion::none) return visit.template operator()<Input, Fusion::none>();
    if (fusion == Fusion::forward) return visit.template operator()<Input, Fusion::forward>();
    return visit.template operator()<Input, Fusion::backward>();
  });
}

// Calls visit(element codec, common). The OCP FP8 formats get code of their own if `may_be_common`, in which
// the compiler knows the format, and knows that flag to be set.
template <class Visitor>
LB_DEVICE void with_element(const Problem& problem, bool may_be_common, const Visitor& visit) {
  const lb_format format = problem.encoder.format.id;
  if (may_be_common && format == LB_E4M3) return visit(ByteFloat{Encoder(LB_E4M3, true)}, true);
  if (may_be_common && format == LB_E5M2) return visit(ByteFloat{Encoder(LB_E5M2, true)}, true);
  if (format == LB_E2M1) return visit(Fp4{}, false);
  visit(ByteFloat{problem.encoder}, false);
}

// v: the activation of x, or the gradient times its derivative. `grad` is read only in a backward call.
template <class Input, Fusion Fused, int Chunks>
LB_DEVICE void activate(const Problem& problem, const Packed<Input::kBits>* x,
                        const Packed<Input::kBits>* grad, Floats (&values)[Chunks]) {
#pragma unroll
  for (int i = 0; i < Chunks; ++i) Input{}.unpack(x[i], values[i]);
  if (Fused == Fusion::forward) return problem.activation.forward(values);
  problem.activation.derivative(values);
#pragma unroll
  for (int i = 0; i < Chunks; ++i) {
    Floats gradient;
    Input{}.unpack(grad[i], gradient);
#pragma unroll
    for (int j = 0; j < kChunk; ++j) values[i][j] *= gradient[j];
  }
}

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
