// A step adds some exact products and the accumulator. Each term is first cut toward zero, to a fixed number
// of bits under the largest exponent, and a product's exponent is the sum of its factors', not normalized.
// See MMA-Sim (arXiv 2511.10909), and Khattak and Mikaitis (arXiv 2512.07004).
#include "tensor_core.h"

#include "formats.h"

namespace lb::ptx {
namespace {

constexpr int kMostTerms = 32;
constexpr int kExponentOfZero = -1000;
constexpr int kLeastAlignment = -133;

// Eight numbers. A double holds any product of two, and Inf and NaN find their way by themselves.
struct Terms {
  Doubles values[2];
  Ints exponents;
};

// A subnormal has the least exponent of `format`.
Terms terms_of(Words x, Binary format) {
  const Ints exponent = (magnitude(x) >> 23) - 127, least = Ints{} + (1 - format.bias);
  return {{half_of(floats(x), 0), half_of(floats(x), 1)},
          magnitude(x) == 0  ? Ints{} + kExponentOfZero
          : exponent > least ? exponent
                             : least};
}

Words factor_bits(Type type, Words codes) {
  switch (type) {
    case Type::f16: return widen(emu::kHalf, codes);
    case Type::bf16: return codes << 16;
    case Type::e4m3: return widen(emu::kE4m3, codes);
    case Type::e5m2: return widen(emu::kE5m2, codes);
    default: return codes >> 13 << 13;
  }
}

// 2^exponent in each lane of a half.
Doubles power_of_two(Ints exponent, int half) {
  const Ints upper = (exponent + 1023) << 20, zero = {};
  return std::bit_cast<Doubles>(half == 0 ? __builtin_shufflevector(zero, upper, 0, 8, 0, 9, 0, 10, 0, 11)
                                          : __builtin_shufflevector(zero, upper, 0, 12, 0, 13, 0, 14, 0, 15));
}

// A row of A, and eight columns of B.
struct Factors {
  const double* values;
  const s32* exponents;
  const Terms* columns;
};

struct Accumulator {
  bool is_half;
  int aligned_bits;

  // Its numbers travel as f32.
  Words step(Words sum, Factors factors, int first, int count) const {
    const Terms carried = terms_of(sum, is_half ? emu::kHalf : emu::kFloat);
    Ints top = carried.exponents > kLeastAlignment ? carried.exponents : Ints{} + kLeastAlignment;
#pragma GCC unroll 4
    for (int k = first; k < first + count; ++k) {
      const Ints exponents = factors.columns[k].exponents + factors.exponents[k];
      top = exponents > top ? exponents : top;
    }
    const Doubles scale[] = {power_of_two(aligned_bits - top, 0), power_of_two(aligned_bits - top, 1)};
    Doubles low = truncated(carried.values[0] * scale[0]), high = truncated(carried.values[1] * scale[1]);
#pragma GCC unroll 4
    for (int k = first; k < first + count; ++k) {
      low += truncated(factors.columns[k].values[0] * factors.values[k] * scale[0]);
      high += truncated(factors.columns[k].values[1] * factors.values[k] * scale[1]);
    }
    return rounded(low * power_of_two(top - aligned_bits, 0), high * power_of_two(top - aligned_bits, 1));
  }

  Words rounded(Doubles low, Doubles high) const {
    if (is_half) return canonical(floats(widen(emu::kHalf, narrow(emu::kHalf, to_odd({low, high}, {})))) + 0);
    const auto cut = [&](Doubles x) {
      return truncated(cut_to(std::min(aligned_bits, 23), x) * 0x1p149) * 0x1p-149;
    };
    return canonical(joined(cut(low), cut(high)) + 0);
  }
};

void multiply_floats(Product p, Matrices& matrices) {
  const bool is_fp8 = bits_of(p.a) == 8;
  // Only wgmma has FP8 in hardware. For mma, ptxas converts to f16, sums terms 0, 1, 4, 5 ... and then the
  // rest, and adds C to nearest.
  const bool is_emulated = is_fp8 && p.unit != Product::Unit::wgmma;
  const Accumulator accumulator{p.c == Type::f16 && p.d == Type::f16, is_fp8 && !is_emulated ? 13 : 25};
  const int step = is_emulated ? p.k / 2 : p.a == Type::tf32 && p.unit == Product::Unit::wmma ? 4 : p.k;
  const auto place_of = [&](int k) { return is_emulated ? k / 4 * 2 + k % 2 + (k & 2) * p.k / 4 : k; };
  const auto factors_at = [&](Type type, const u32* codes, u32 sign) {
    return terms_of(factor_bits(type, load_words(codes)) ^ sign, format_of(is_emulated ? Type::f16 : type));
  };

  double values[16 * kMostTerms];
  s32 exponents[16 * kMostTerms];
  for (int first = 0; first < p.m * p.k; first += kWidth) {
    const Terms terms = factors_at(p.a, matrices.a + first, p.negates ? kSign : 0);
    for (int i = 0; i < kWidth; ++i) {
      const int k = (first + i) & (p.k - 1), at = first + i - k + place_of(k);
      values[at] = terms.values[i / 4][i % 4];
      exponents[at] = terms.exponents[i];
    }
  }
  for (int column = 0; column < p.n(); column += kWidth) {
    Terms columns[kMostTerms];
    for (int k = 0; k < p.k; ++k) columns[place_of(k)] = factors_at(p.b, matrices.b + k * p.n() + column, 0);
    for (int row = 0; row < p.m; ++row) {
      u32* cells = matrices.sums + row * p.n() + column;
      const Words c = p.c == Type::f16 ? widen(emu::kHalf, load_words(cells)) : load_words(cells);
      Words sum = is_emulated ? Words{} : c;
      for (int first = 0; first < p.k; first += step)
        sum = accumulator.step(sum, {values + row * p.k, exponents + row * p.k, columns}, first, step);
      if (is_emulated) sum = canonical(floats(sum) + floats(c));
      store_words(cells, p.d == Type::f16 ? narrow(emu::kHalf, sum) : sum);
    }
  }
}

void multiply_integers(Product p, Matrices& matrices) {
  const auto extend = [](Type type, u32* codes, int count) {
    const int unused = 32 - bits_of(type);
    for (u32* at = codes; at < codes + count; at += kWidth) {
      const Words aligned = load_words(at) << unused;
      store_words(at,
                  type == Type::s8 || type == Type::s4 ? words(ints(aligned) >> unused) : aligned >> unused);
    }
  };
  extend(p.a, matrices.a, p.m * p.k);
  extend(p.b, matrices.b, p.k * p.n());
  for (int row = 0; row < p.m; ++row) {
    for (int column = 0; column < p.n(); column += kWidth) {
      Words dot = {};
      for (int k = 0; k < p.k; ++k)
        dot += matrices.a[row * p.k + k] * load_words(matrices.b + k * p.n() + column);
      u32* cells = matrices.sums + row * p.n() + column;
      const Words c = load_words(cells), sum = c + dot;
      const Ints overflows = is_negative((sum ^ c) & (sum ^ dot));
      store_words(cells, p.saturates ? (overflows ? (c >> 31) + ~kSign : sum) : sum);
    }
  }
}

}  // namespace

void multiply_accumulate(Product product, Matrices& matrices) {
  product.d == Type::s32 ? multiply_integers(product, matrices) : multiply_floats(product, matrices);
}

}  // namespace lb::ptx
