// Finds the family of an instruction on floats or matrices, and combines floats for the atomics.
#include "f64.h"
#include "handlers.h"

namespace lb::ptx {
namespace {

template <Type kType, class Compute>
u64 combine_halves(u64 old, u64 operand, bool) {
  constexpr Binary kFormat = format_of(kType);
  const auto compute = [&](Words a, Words b) {
    return narrow(kFormat, Compute{}(widen(kFormat, a), widen(kFormat, b)));
  };
  return each_half({.is_packed = is_half_pair(kType)}, compute, all(static_cast<u32>(old)),
                   all(static_cast<u32>(operand)))[0];
}

template <class Compute>
Combine halves_combined(Type type, Compute) {
  switch (type) {
    case Type::f16: return combine_halves<Type::f16, Compute>;
    case Type::f16x2: return combine_halves<Type::f16x2, Compute>;
    case Type::bf16: return combine_halves<Type::bf16, Compute>;
    case Type::bf16x2: return combine_halves<Type::bf16x2, Compute>;
    default: return nullptr;
  }
}

// The adders at the L2 cache flush subnormals. Shared memory has none: ptxas loops over an ordinary sum.
u64 add_f32(u64 old, u64 operand, bool in_global_memory) {
  return multiply_add(in_global_memory, all(static_cast<u32>(old)), all(kOne),
                      all(static_cast<u32>(operand)))[0];
}

// Nor do they make a NaN quiet.
u64 add_f64(u64 old, u64 operand, bool in_global_memory) {
  const auto a = std::bit_cast<double>(old), b = std::bit_cast<double>(operand);
  if (in_global_memory && std::isunordered(a, b)) return std::isnan(b) ? operand : old;
  return std::bit_cast<u64>(with_gpu_nan(a + b, {a, b}));
}

}  // namespace

std::optional<Arity> arity_of(std::string_view name) {
  using enum Arity::Rounding;
  if (name == "add" || name == "sub" || name == "mul") return Arity{2, optional};
  if (name == "fma" || name == "mad") return Arity{3, needed};
  if (name == "div") return Arity{2, needed};
  if (name == "rcp" || name == "sqrt") return Arity{1, needed};
  if (name == "min" || name == "max" || name == "copysign") return Arity{2, none};
  if (name == "abs" || name == "neg") return Arity{1, none};
  return std::nullopt;
}

u8 rounding_of(Decoder& decoder, Arity arity) {
  if (arity.rounding == Arity::Rounding::none) return cudaRoundNearest;
  return arity.rounding == Arity::Rounding::needed ? need_rounding(decoder)
                                                   : std::max(take_rounding(decoder), 0);
}

Handler decode_math(Decoder& decoder) {
  for (const auto family : {decode_approximation, decode_f64_arithmetic, decode_arithmetic, decode_comparison,
                            decode_conversion, decode_matrix_move, decode_mma, decode_wgmma})
    if (const Handler handler = family(decoder)) return handler;
  return nullptr;
}

Combine float_atomic(std::string_view operation, Type type) {
  if (operation == "min")
    return halves_combined(type, [](Words a, Words b) { return extremum(false, a, b); });
  if (operation == "max") return halves_combined(type, [](Words a, Words b) { return extremum(true, a, b); });
  if (operation != "add") return nullptr;
  if (type == Type::f32) return add_f32;
  if (type == Type::f64) return add_f64;
  return halves_combined(type, [](Words a, Words b) { return words(floats(a) + floats(b)); });
}

}  // namespace lb::ptx
