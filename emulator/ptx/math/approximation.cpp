// The .approx instructions and div.full, in terms of the special function unit.
#include "approximate.h"
#include "f64.h"
#include "handlers.h"

namespace lb::ptx {
namespace {

using Unit = Words (*)(Words, bool);

template <Unit kUnit, class TrueValue>
Handler unary(TrueValue) {
  return eightwise([](Modifiers m, Words x) {
    if (!m.is_folded) return kUnit(x, m.ftz);
    Floats results = floats(m.ftz || kUnit == approximate::sin ? flushed(x) : x);
    for (int i = 0; i < kWidth; ++i) results[i] = static_cast<float>(TrueValue{}(results[i]));
    return m.ftz ? flushed(canonical(results)) : canonical(results);
  });
}

Handler unary_f32(std::string_view name) {
  if (name == "rcp") return unary<approximate::rcp>([](double x) { return 1 / x; });
  if (name == "sqrt") return unary<approximate::sqrt>([](double x) { return std::sqrt(x); });
  if (name == "rsqrt") return unary<approximate::rsqrt>([](double x) { return 1 / std::sqrt(x); });
  if (name == "ex2") return unary<approximate::ex2>([](double x) { return std::exp2(x); });
  if (name == "lg2") return unary<approximate::lg2>([](double x) { return std::log2(x); });
  if (name == "sin") return unary<approximate::sin>([](double x) { return std::sin(x); });
  if (name == "cos") return unary<approximate::cos>([](double x) { return std::cos(x); });
  return eightwise([](Modifiers, Words x) { return approximate::tanh(x, false); });
}

// The unit's f32 result is cut to 16 bits.
template <Unit kUnit, Type kType>
Handler unary_half() {
  return eightwise([](Modifiers m, Words codes) {
    const auto compute = [](Words code) {
      constexpr Binary kFormat = format_of(kType);
      const Words result = kUnit(widen(kFormat, code), true), nearest = narrow(kFormat, result);
      const Ints went_up = (magnitude(widen(kFormat, nearest)) > magnitude(result));
      const Ints overflows = is_over(result, (128 + kFormat.bias) * kLeastNormal - 1);
      return went_up & ~overflows ? nearest - 1 : nearest;
    };
    return each_half(m, compute, codes);
  });
}

// a / b is the product of these, as ptxas spells it.
template <bool kIsFull>
std::pair<Words, Words> factors_of_quotient(Modifiers m, Words a, Words b) {
  Words scale = all(kOne);
  if (!m.ftz) scale = is_under(b, kLeastNormal) ? words(all(0x1p24F)) : scale;
  if (kIsFull) scale = is_over(b, 0x7E800000) ? words(all(0.25F)) : scale;
  const Words divisor = words(floats(b) * floats(scale));
  const Words reciprocal =
      m.is_folded ? flushed(words(1 / floats(flushed(divisor)))) : approximate::rcp(divisor, true);
  return {multiply(m.ftz, a, scale), reciprocal};
}

template <bool kIsFull>
Handler division(bool has_addend) {
  if (has_addend) {
    return eightwise([](Modifiers m, Words a, Words b, Words c) {
      const auto [dividend, reciprocal] = factors_of_quotient<kIsFull>(m, a, b);
      return multiply_add(m.ftz, dividend, reciprocal, c);
    });
  }
  return eightwise([](Modifiers m, Words a, Words b) {
    const auto [dividend, reciprocal] = factors_of_quotient<kIsFull>(m, a, b);
    return multiply(m.ftz, dividend, reciprocal);
  });
}

Handler decode_division(Decoder& d) {
  const bool is_full = d.need_one_of({"approx", "full"}) == 1;
  const bool has_addend = d.take("with addend");  // From the fusing of a sum: no PTX can spell it.
  uniform_operands(d, d.need_type({Type::f32}), has_addend ? 3 : 2);
  d.set_mode(Modifiers{.ftz = d.take("ftz"), .is_folded = d.is_constant(2)});
  return is_full ? division<true>(has_addend) : division<false>(has_addend);
}

double from_upper_word(Unit unit, double x) {
  return std::bit_cast<double>(u64{unit(all(static_cast<u32>(std::bit_cast<u64>(x) >> 32)), true)[0]} << 32);
}

// ptxas refines the unit's guess with one step of third order.
double refined_rsqrt(double x) {
  if (!(x > 0) || std::isinf(x)) return with_gpu_nan(1 / std::sqrt(x), {x});
  if (!std::isnormal(x)) return refined_rsqrt(x * 0x1p54) * 0x1p27;
  const double guess = from_upper_word(approximate::rsqrt_upper, x), error = std::fma(x, -(guess * guess), 1);
  return std::fma(std::fma(error, 0.375, 0.5), guess * error, guess);
}

Handler unary_f64(Decoder& d) {
  if (d.mnemonic() == "rcp") {
    d.need_one_of({"ftz"});
    return lane_by_lane([](double x) { return from_upper_word(approximate::rcp_upper, x); });
  }
  if (d.take("ftz"))
    return lane_by_lane([](double x) { return from_upper_word(approximate::rsqrt_upper, x); });
  return lane_by_lane([](double x) { return refined_rsqrt(x); });
}

}  // namespace

Handler decode_approximation(Decoder& d) {
  const std::string_view name = d.mnemonic();
  if (name == "div") return d.has("approx") || d.has("full") ? decode_division(d) : nullptr;
  const bool has_halves = name == "ex2" || name == "tanh", has_f64 = name == "rcp" || name == "rsqrt";
  const bool is_always = has_halves || name == "rsqrt" || name == "lg2" || name == "sin" || name == "cos";
  if (!is_always && !((name == "rcp" || name == "sqrt") && d.has("approx"))) return nullptr;

  d.need_one_of({"approx"});
  const Type type = has_halves ? d.need_type({Type::f32, Type::f16, Type::f16x2, Type::bf16, Type::bf16x2})
                    : has_f64  ? d.need_type({Type::f32, Type::f64})
                               : d.need_type({Type::f32});
  uniform_operands(d, type, 1);
  if (type == Type::f64) return unary_f64(d);
  if (type == Type::f32) {
    d.set_mode(Modifiers{.ftz = name != "tanh" && d.take("ftz"), .is_folded = d.is_constant(1)});
    return unary_f32(name);
  }
  d.set_mode(Modifiers{.is_packed = is_half_pair(type)});
  if (name == "tanh")
    return is_f16(type) ? unary_half<approximate::tanh, Type::f16>()
                        : unary_half<approximate::tanh, Type::bf16>();
  if (is_f16(type)) return unary_half<approximate::ex2, Type::f16>();
  d.need_one_of({"ftz"});
  return unary_half<approximate::ex2, Type::bf16>();
}

}  // namespace lb::ptx
