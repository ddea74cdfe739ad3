// What the kernels of mx_quantize share. mx_quantize.cu chooses among them.
#pragma once

#include "kernels/common/formats.h"
#include "kernels/common/launch.h"
#include "kernels/common/mx_scales.h"
#include "lastbit/device/activation.h"
#include "lastbit/device/magnitudes.h"
#include "lastbit/device/team_max.h"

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

struct Problem {
  int64_t rows;
  int64_t cols;
  InputRows x;
  InputRows grad;  // Null data unless backward.
  Quantized by_rows;
  Quantized by_cols;
  MxScaler scaler;
  Encoder encoder;
  Activation activation;
  float* block_sums;  // For dbias: [ceil(rows / 32), cols].
  float* amax;
  const float* noop;

  LB_DEVICE bool cancelled() const { return noop != nullptr && *noop == 1; }
};

// What comes before quantizing. It is a template parameter because each step needs more registers, which
// leaves fewer loads in flight. `forward` covers column sums with no activation too.
enum class Fusion { none, forward, backward };

LaunchShape shape_along_rows(const Problem& problem, Fusion fusion);
lb_status launch_along_rows(const Problem& problem, lb_format dtype, Fusion fusion, lb_stream stream);
// For those of its calls with no fusion that mx_quantize_dense.cu takes.
bool suits_dense_run(const Problem& problem, lb_format dtype);
lb_status launch_dense_run(const Problem& problem, lb_stream stream);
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

// The whole warp must call it. `prepare` has made the stored value a magnitude, so its bits order as
// integers.
LB_DEVICE void raise_amax(float* amax, uint32_t bits) {
  bits = lanes_max(bits, warp_size());
  auto* stored = reinterpret_cast<uint32_t*>(amax);
  // Most warps bring nothing new, and looking first spares them the atomic.
  if (threadIdx.x % warp_size() == 0 && bits > *stored) atomicMax(stored, bits);
}

}  // namespace lb::ops::mx_quantize
