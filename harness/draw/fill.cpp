#include "harness/draw/fill.h"

#include <algorithm>
#include <cmath>

#include "harness/base/parallel.h"

namespace lastbit {
namespace {

Code any_bits(const Format& format, Rng& rng) {
  return static_cast<Code>(rng.next()) & format.storage_mask();
}

Code normal_code(const Format& format, Rng& rng, int exponent) {
  if (format.is_integer()) return any_bits(format, rng);
  return encode(format, rng.normal() * pow2(exponent), Overflow::saturate);
}

int any_exponent(const Format& format, Rng& rng) {
  if (format.is_integer()) return 0;
  return rng.between(format.emin() - format.fraction_bits, format.emax());
}

void fill_zeros(Tensor& tensor, Rng& /*rng*/) { std::ranges::fill(tensor.bytes(), 0); }

// Runs of 32 differ widely in size, so a value that leaks into its neighbour's maximum shows.
void fill_uneven(Tensor& tensor, Rng& rng) {
  int exponent = 0;
  tensor.generate([&](int64_t, int64_t col) {
    if (col % 32 == 0) exponent = any_exponent(tensor.format(), rng);
    return normal_code(tensor.format(), rng, exponent);
  });
}

void fill_sparse(Tensor& tensor, Rng& rng) {
  const int rarity = rng.pick({4, 32, 256});
  tensor.generate([&](int64_t, int64_t) { return rng.one_in(rarity) ? edge_code(tensor.format(), rng) : 0; });
}

void fill_constant(Tensor& tensor, Rng& rng) {
  const Code code = edge_code(tensor.format(), rng);
  tensor.generate([&](int64_t, int64_t) { return code; });
}

// The exponent fields of `moderate` values: normal, below the top binade, and within 2^-20 to 2^20.
std::pair<int, int> moderate_fields(const Format& format) {
  return {std::max(format.emin(), -20) + format.bias, std::min(format.emax(), 20) - 1 + format.bias};
}

int exponent_field(const Format& format, Code code) {
  return static_cast<int>((code & format.magnitude_mask()) >> format.fraction_bits);
}

}  // namespace

Code edge_code(const Format& format, Rng& rng) {
  if (format.is_integer()) {
    const int small = rng.between(-2, 2);
    return (rng.pick({Code{0}, format.max_code(), any_bits(format, rng)}) + small) & format.storage_mask();
  }
  const int top = (1 << format.exponent_bits) - 1;
  const int field = rng.pick({0, 1, 2, top - 1, top, format.bias, rng.between(0, top), rng.between(0, top),
                              std::clamp(format.bias + rng.between(-20, 20), 0, top)});
  const Code all = (Code{1} << format.fraction_bits) - 1;
  const Code run = all >> rng.between(0, format.fraction_bits);
  const Code fraction =
      rng.pick({Code{0}, run, ~run, run + 1, run + 2, ~run + 1, any_bits(format, rng)}) & all;
  return (rng.one_in(2) ? format.sign_bit() : 0) | static_cast<Code>(field) << format.fraction_bits |
         fraction;
}

std::vector<Code> special_codes(const Format& format) {
  std::vector<Code> codes{encode(format, 1, Overflow::saturate), 0, 1, format.max_code()};
  if (!format.is_integer()) {
    codes.push_back(Code{1} << format.fraction_bits);
    codes.push_back(encode(format, 1000, Overflow::saturate));
    codes.push_back(encode(format, pow2(format.emax()), Overflow::saturate));
  }
  if (format.has_nan()) codes.push_back(format.nan_code());
  if (format.has_inf()) codes.insert(codes.end(), {format.max_code() + 1, format.max_code() + 2});
  for (std::size_t i = codes.size(); i-- > 0;) codes.push_back(codes[i] | format.sign_bit());
  return codes;
}

Code nudge(const Format& format, Code code, int steps) {
  const int64_t magnitude =
      std::clamp<int64_t>(int64_t{code & format.magnitude_mask()} + steps, 0, format.max_code());
  return (code & format.sign_bit()) | static_cast<Code>(magnitude);
}

void fill_normal(Tensor& tensor, Rng& rng, int exponent) {
  const std::uint64_t seed = rng.next();
  const int64_t cols = tensor.shape().cols;
  parallel_for(tensor.shape().filled_lines(), cols, [&](int64_t line) {
    Rng row(hash(seed, line));
    for (int64_t col = 0; col < cols; ++col)
      tensor.set(line, col, normal_code(tensor.format(), row, exponent));
  });
}

const std::vector<Fill>& generic_fills() {
  static const std::vector<Fill> fills{
      fill_zeros,
      [](Tensor& tensor, Rng& rng) { fill_normal(tensor, rng); },
      [](Tensor& tensor, Rng& rng) { fill_normal(tensor, rng, rng.between(-8, 8)); },
      [](Tensor& tensor, Rng& rng) { fill_normal(tensor, rng, any_exponent(tensor.format(), rng)); },
      [](Tensor& tensor, Rng& rng) {
        tensor.generate([&](int64_t, int64_t) { return any_bits(tensor.format(), rng); });
      },
      [](Tensor& tensor, Rng& rng) {
        tensor.generate([&](int64_t, int64_t) { return edge_code(tensor.format(), rng); });
      },
      fill_uneven,
      fill_sparse,
      fill_constant,
  };
  return fills;
}

Code restricted(const Format& format, Code code, Values values) {
  if (values == Values::any || format.is_integer()) return code;
  const Code fraction_mask = (Code{1} << format.fraction_bits) - 1;
  const double value = decode(format, code);
  const bool positive = values.implies(Values::positive);
  const Code sign = positive ? 0 : code & format.sign_bit();
  Code magnitude = code & format.magnitude_mask();
  if (positive && value == 0) return encode(format, 1, Overflow::saturate);
  if (values.implies(Values::moderate) && value != 0) {
    const auto [least, most] = moderate_fields(format);
    const int field = exponent_field(format, code);
    if (field < least || field > most)
      magnitude = static_cast<Code>(least + field % (most - least + 1)) << format.fraction_bits |
                  (code & fraction_mask);
  } else if (!std::isfinite(value)) {
    const bool takes_inf = format.has_inf() && !values.implies(sign != 0 ? Values::finite : Values::masked);
    magnitude = format.max_code() + (takes_inf ? 1 : 0);
  }
  if (values.implies(Values::pow2))
    magnitude = std::max(magnitude & ~fraction_mask, encode(format, pow2(format.emin()), Overflow::saturate));
  const Code spare = code & ~(format.sign_bit() | format.magnitude_mask());
  return spare | sign | magnitude;
}

bool satisfies(const Format& format, Code code, Values values) {
  return restricted(format, code, values) == code;
}

bool satisfies(const Tensors& tensors, const PerTensor<Values>& values) {
  bool all = true;
  for (const auto& entry : tensors) {
    const Tensor& tensor = entry.second;
    const Values own = values.of(entry.first);
    tensor.for_each(
        [&](int64_t line, int64_t col) { all &= satisfies(tensor.format(), tensor.at(line, col), own); });
  }
  return all;
}

void restrict_values(Tensor& tensor, Values values) {
  if (values == Values::any) return;
  tensor.generate(
      [&](int64_t line, int64_t col) { return restricted(tensor.format(), tensor.at(line, col), values); });
}

}  // namespace lastbit
