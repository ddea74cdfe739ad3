// What the descriptions of the two scale packers share.
#pragma once

#include <array>

#include "harness/base/text.h"
#include "harness/model/op.h"
#include "properties/deviations.h"
#include "reference/pack_scales.h"

namespace lastbit {

// The scales of x that make one word: `count` of them from (line, col) on, down a column or along a row.
struct WordSource {
  int64_t line;
  int64_t col;
  int64_t count;
  bool down;

  int64_t line_of(int64_t j) const { return down ? line + j : line; }
  int64_t col_of(int64_t j) const { return down ? col : col + j; }

  Code pack(const Tensor& x) const {
    std::array<Code, ref::kScalesPerWord> scales{};
    for (int64_t j = 0; j < count; ++j) scales[j] = x.at(line_of(j), col_of(j));
    return ref::pack_word(std::span(scales).first(count));
  }

  // As DeepGEMM's kernels pack: each scale is shifted to its byte, and nothing is masked.
  Code pack_unmasked(const Tensor& x) const {
    Code word = 0;
    for (int64_t j = 0; j < count; ++j)
      word |= static_cast<Code>(std::uint64_t{x.at(line_of(j), col_of(j))} << 8 * j >> 23);
    return word;
  }

  std::string describe(const Tensors& inputs) const {
    std::vector<std::string> scales;
    scales.reserve(count);
    for (int64_t j = 0; j < count; ++j)
      scales.push_back(describe_element(inputs, {"x", line_of(j), col_of(j)}));
    return count == 0 ? "none: the word is padding" : join(scales);
  }
};

inline Preset deepgemm_packer(std::vector<std::string> settings,
                              WordSource (*source)(const Call&, const Element&)) {
  return {"deepgemm",
          std::move(settings),
          "DeepGEMM 2.1.0's kernels, which take only powers of two: give values=pow2. Run against 2.9.4, "
          "without groups.",
          {deviation("DeepGEMM lets a sign or a fraction spill into other bytes, as it takes only powers of "
                     "two: give values=pow2",
                     [source](const Call& call, const Element& element, const WrongCode& got) {
                       return got.is(source(call, element).pack_unmasked(call["x"]));
                     })}};
}

// Positive powers of two, as a quantizer writes them. Generic fills supply the signs and fractions.
inline void fill_powers_of_two(Tensor& x, Rng& rng) {
  x.generate([&](int64_t, int64_t) { return static_cast<Code>(rng.between(100, 140)) << 23; });
}

inline TensorSpec scales_input(const Shape& shape) {
  // Every exponent differs from its neighbours', so a byte that comes from the wrong scale shows.
  const Fill any_bits = [](Tensor& x, Rng& rng) {
    x.generate([&](int64_t, int64_t) { return static_cast<Code>(rng.next()); });
  };
  return {"x", Role::input, &formats::f32, shape, {fill_powers_of_two, any_bits}, fill_powers_of_two};
}

}  // namespace lastbit
