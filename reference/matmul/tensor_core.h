// NVIDIA's tensor cores to the bit, and the kernels that are built on them
// (docs/reference/ops/matmul.md, "Exact models").
#pragma once

#include <array>
#include <optional>

#include "reference/matmul/factors.h"

namespace lastbit::ref {

enum class TensorCoreModel { hopper, hopper_mma, ampere, ada };

// One instruction adds `terms` products to the accumulator.
struct TensorCore {
  int terms;
  int fraction_bits;
  int least_exponent;
  bool is_two_f16_steps = false;  // Of half the terms each.
};

// Nothing if the model has no instruction for such elements.
std::optional<TensorCore> tensor_core_of(TensorCoreModel model, const ElementType& type);

struct ExactKernel {
  TensorCore core;
  std::int64_t promote = 0;  // The terms in a chain of instructions, whose sums are added in f32. 0 for all.
  std::int64_t split = 0;    // The terms in a split. 0 for all.
  bool scales_rows = false;  // Its scales multiply one after the other, where those of tensors meet first.
};

// The f32 result, for finite factors: with the bias added to the rounded product of the sum and its scale,
// and with those two steps fused. Compilers choose.
std::array<double, 2> exact_dot(const Factors& a, const Factors& b, double bias, const MatmulRecipe& recipe,
                                const ExactKernel& kernel);

}  // namespace lastbit::ref
