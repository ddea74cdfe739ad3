// Correctly rounded arithmetic on f32, f16 and bf16, alone and packed.
#include "handlers.h"

namespace lb::ptx {
namespace {

Words input(Modifiers m, Words x) { return m.ftz ? flushed(x) : x; }
Words clamped(Modifiers m, Words x) { return m.sat ? saturated(x) : x; }
Words sum(Modifiers m, Words a, Words b) {
  return clamped(m, input(m, canonical(floats(input(m, a)) + floats(input(m, b)))));
}

Words quotient(Modifiers m, Words a, Words b) {
  if (!m.ftz) return canonical(floats(a) / floats(b));
  return flushing([&](Floats x, Floats) { return x / floats(flushed(b)); }, a, a);
}

template <bool kIsMax>
Words chosen(Modifiers m, Words a, Words b) {
  const u32 kept = m.xorsign ? ~kSign : ~0U;
  const Words result = extremum(kIsMax, a & kept, b & kept);
  const Ints gives_nan = m.keeps_nan ? is_nan(a) | is_nan(b) : is_nan(result);
  return gives_nan ? all(kNan) : result | ((a ^ b) & ~kept);
}

template <class F>
Handler on_singles(Modifiers m, F) {
  if (!m.ftz && !m.sat && !m.keeps_nan && !m.xorsign)
    return rounding_as(m, [] { return eightwise<true>(F{}); });
  return rounding_as(m, [] { return eightwise(F{}); });
}

Handler f32_handler(std::string_view name, Modifiers modifiers) {
  using M = Modifiers;
  using W = Words;
  if (name == "add") return on_singles(modifiers, [](M m, W a, W b) { return sum(m, a, b); });
  if (name == "sub") return on_singles(modifiers, [](M m, W a, W b) { return sum(m, a, b ^ kSign); });
  if (name == "mul")
    return on_singles(modifiers, [](M m, W a, W b) { return clamped(m, multiply(m.ftz, a, b)); });
  if (name == "div") return on_singles(modifiers, [](M m, W a, W b) { return quotient(m, a, b); });
  if (name == "rcp") return on_singles(modifiers, [](M m, W a) { return quotient(m, all(kOne), a); });
  if (name == "sqrt")
    return on_singles(modifiers, [](M m, W a) { return canonical(root(floats(input(m, a)))); });
  if (name == "min")
    return on_singles(modifiers, [](M m, W a, W b) { return chosen<false>(m, input(m, a), input(m, b)); });
  if (name == "max")
    return on_singles(modifiers, [](M m, W a, W b) { return chosen<true>(m, input(m, a), input(m, b)); });
  if (name == "abs")
    return on_singles(modifiers, [](M m, W a) { return canonical(floats(input(m, a) & ~kSign)); });
  if (name == "neg")
    return on_singles(modifiers, [](M m, W a) { return canonical(floats(input(m, a) ^ kSign)); });
  if (name == "copysign") return eightwise<true>([](M, W a, W b) { return (a & kSign) | (b & ~kSign); });
  return on_singles(modifiers, [](M m, W a, W b, W c) { return clamped(m, multiply_add(m.ftz, a, b, c)); });
}

// `Compute` gives an f32 that rounds to 16 bits as the exact result does. A sum or product rounded to 24 bits
// is one, since 24 >= 2 * 11 + 2.
template <Type kType, class Compute>
struct OnHalves {
  static constexpr Binary kFormat = format_of(kType);
  static constexpr u32 kLeast = least_normal_of(kFormat);

  static Words opened(Modifiers m, Words code) {
    const Words x = widen(kFormat, code);
    return m.ftz ? flushed(x, kLeast) : x;
  }

  static Words closed(Modifiers m, Words x) {
    // Half an ulp under the least normal, as if the exponent were unbounded.
    if (m.ftz) x = flushed(x, kLeast - (1U << (22 - kFormat.fraction_bits)));
    return narrow(kFormat, m.relu ? rectified(x) : clamped(m, x));
  }

  template <class... W>
    requires std::is_invocable_v<Compute, Modifiers, W...>
  Words operator()(Modifiers m, W... codes) const {
    return each_half(m, [m](W... half) { return closed(m, Compute{}(m, opened(m, half)...)); }, codes...);
  }
};

template <Type kType>
Handler half_handler(std::string_view name) {
  using M = Modifiers;
  using W = Words;
  const auto on_halves = []<class Compute>(Compute) { return eightwise(OnHalves<kType, Compute>{}); };
  if (name == "add") return on_halves([](M, W a, W b) { return words(floats(a) + floats(b)); });
  if (name == "sub") return on_halves([](M, W a, W b) { return words(floats(a) - floats(b)); });
  if (name == "mul") return on_halves([](M, W a, W b) { return words(floats(a) * floats(b)); });
  if (name == "min") return on_halves([](M m, W a, W b) { return chosen<false>(m, a, b); });
  if (name == "max") return on_halves([](M m, W a, W b) { return chosen<true>(m, a, b); });
  if (name == "abs") return on_halves([](M, W a) { return a & ~kSign; });
  if (name == "neg") return on_halves([](M, W a) { return a ^ kSign; });
  return on_halves([](M, W a, W b, W c) { return fused_to_odd(floats(a), floats(b), floats(c)); });
}

}  // namespace

Handler decode_arithmetic(Decoder& d) {
  const std::string_view name = d.mnemonic();
  const std::optional<Arity> arity = arity_of(name);
  if (!arity) return nullptr;
  const bool has_halves =
      name != "mad" && name != "copysign" && name != "div" && name != "rcp" && name != "sqrt";
  const Type type = has_halves ? d.need_type({Type::f32, Type::f16, Type::f16x2, Type::bf16, Type::bf16x2})
                               : d.need_type({Type::f32});
  const bool is_single = type == Type::f32, is_fma = arity->sources == 3;

  Modifiers m{.is_packed = is_half_pair(type)};
  if (is_single) {
    m.rounding = rounding_of(d, *arity);
  } else if (arity->rounding == Arity::Rounding::needed) {
    d.need_one_of({"rn"});
  } else if (arity->rounding == Arity::Rounding::optional) {
    d.take("rn");
  }
  m.ftz = name != "copysign" && !is_bf16(type) && d.take("ftz");
  m.sat = (is_fma || arity->rounding == Arity::Rounding::optional) && !is_bf16(type) && d.take("sat");
  m.relu = is_fma && !is_single && !m.sat && d.take("relu");
  if (name == "min" || name == "max") {
    m.keeps_nan = d.take("NaN");
    m.xorsign = d.has("abs") && d.take("xorsign") && d.take("abs");
  }
  d.set_mode(m);
  uniform_operands(d, type, arity->sources);
  if (is_single) return f32_handler(name, m);

  return is_f16(type) ? half_handler<Type::f16>(name) : half_handler<Type::bf16>(name);
}

}  // namespace lb::ptx
