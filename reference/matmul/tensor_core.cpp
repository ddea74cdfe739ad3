#include "reference/matmul/tensor_core.h"

#include <algorithm>
#include <array>

#include "reference/fl.h"

namespace lastbit::ref {
namespace {

using std::int64_t;

constexpr int kMostStepTerms = 32;
constexpr int kNoExponent = -2000;

// The terms of one step, before they are aligned.
class StepTerms {
 public:
  // A product is not normalized, a subnormal has its format's least exponent, and a zero has none.
  void add(double a, int a_least, double b, int b_least) {
    if (a == 0 || b == 0) return;
    terms_[count_++] = a * b;
    exponent_ = std::max(exponent_, std::max(floor_log2(a), a_least) + std::max(floor_log2(b), b_least));
  }

  double added_to(double accumulator, const TensorCore& core) {
    if (std::isinf(accumulator)) return accumulator;
    add(accumulator, formats::f32.emin(), 1, 0);
    const int last_bit = std::max(exponent_, core.least_exponent) - core.fraction_bits;
    int64_t steps = 0;
    for (int i = 0; i < count_; ++i) steps += static_cast<int64_t>(terms_[i] * pow2(-last_bit));
    const double sum = static_cast<double>(steps) * pow2(last_bit);
    if (std::fabs(sum) >= 0x1p128) return std::copysign(HUGE_VAL, sum);
    const int kept = std::max(floor_log2(sum), formats::f32.emin()) - std::min(core.fraction_bits, 23);
    return static_cast<double>(static_cast<int64_t>(sum * pow2(-kept))) * pow2(kept);
  }

 private:
  std::array<double, kMostStepTerms + 1> terms_;
  int count_ = 0;
  int exponent_ = kNoExponent;
};

double operand_of(const Factors& row, int64_t term) {
  const float value = row.values[term];
  return row.type.is_tf32 ? std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) >> 13 << 13) : value;
}

// One accumulator, from zero, through the terms from `first` to before `end`.
double chain_of_steps(const Factors& a, const Factors& b, int64_t first, int64_t end,
                      const TensorCore& core) {
  const int a_least = (core.is_two_f16_steps ? formats::f16 : *a.type.format).emin();
  const int b_least = (core.is_two_f16_steps ? formats::f16 : *b.type.format).emin();
  double sum = 0;
  for (; first < end; first += core.terms) {
    std::array<StepTerms, 2> steps;
    for (int64_t i = 0; i < std::min<int64_t>(core.terms, end - first); ++i) {
      steps[core.is_two_f16_steps ? i / 2 % 2 : 0].add(operand_of(a, first + i), a_least,
                                                       operand_of(b, first + i), b_least);
    }
    sum = steps[0].added_to(sum, core);
    if (core.is_two_f16_steps) sum = steps[1].added_to(sum, core);
  }
  return sum;
}

}  // namespace

std::optional<TensorCore> tensor_core_of(TensorCoreModel model, const ElementType& type) {
  using enum TensorCoreModel;
  const bool is_hopper = model == hopper || model == hopper_mma;
  const TensorCore of_16_bits = is_hopper ? TensorCore{16, 25, -133} : TensorCore{8, 24, -132};
  const auto [terms, fraction_bits, least_exponent, unused] = of_16_bits;
  const Format& format = *type.format;
  if (type.is_tf32) return TensorCore{terms / 2, fraction_bits, least_exponent};
  if (format.storage_bits == 16) return of_16_bits;
  if ((format != formats::e4m3 && format != formats::e5m2) || model == ampere) return std::nullopt;
  if (model == hopper_mma) return TensorCore{2 * terms, fraction_bits, least_exponent, true};
  return TensorCore{2 * terms, kFp8Accumulator.fraction_bits, least_exponent};
}

std::array<double, 2> exact_dot(const Factors& a, const Factors& b, double bias, const MatmulRecipe& recipe,
                                const ExactKernel& kernel) {
  const int64_t count = a.size();
  const int64_t split = kernel.split > 0 ? kernel.split : count;
  const int64_t chain = a.block > 0 ? a.block : kernel.promote > 0 ? kernel.promote : count;
  double sum = 0;
  for (int64_t start = 0; start < count; start += split) {
    const int64_t end = std::min(start + split, count);
    float partial = 0;
    for (int64_t first = start, next = 0; first < end; first = next) {
      next = std::min(a.block > 0 ? (first / chain + 1) * chain : first + chain, end);
      partial = std::fma(static_cast<float>(chain_of_steps(a, b, first, next, kernel.core)),
                         static_cast<float>(fl(a.block_scale(first) * b.block_scale(first))), partial);
    }
    sum = fl(sum + (recipe.has_narrow_partials && split < count ? round_to(*recipe.to, partial) : partial));
  }
  const auto scaled = static_cast<float>(kernel.scales_rows ? fl(sum * b.scale) : sum);
  const auto scale = static_cast<float>(kernel.scales_rows ? a.scale : fl(a.scale * b.scale));
  return {fl(scaled * scale + bias), std::fma(scaled, scale, static_cast<float>(bias))};
}

}  // namespace lastbit::ref
