// What the float instructions share: their modifiers, and the loop over a warp.
#pragma once

#include <cfenv>

#include "emulator/ptx/decode/decoder.h"
#include "emulator/ptx/machine/lanewise.h"
#include "formats.h"

namespace lb::ptx {

// Each returns null, having taken nothing, if the statement is not of its family.
Handler decode_approximation(Decoder& decoder);
Handler decode_f64_arithmetic(Decoder& decoder);
Handler decode_arithmetic(Decoder& decoder);
Handler decode_comparison(Decoder& decoder);
Handler decode_conversion(Decoder& decoder);
Handler decode_matrix_move(Decoder& decoder);
Handler decode_mma(Decoder& decoder);
Handler decode_wgmma(Decoder& decoder);

struct Modifiers {
  u8 rounding = cudaRoundNearest;
  bool ftz = false, sat = false, relu = false;
  bool keeps_nan = false, xorsign = false;
  bool is_packed = false;
  bool is_folded = false;  // The operand is a constant, for which ptxas works out the true value.
};

// In the order of cudaRoundMode.
inline int take_rounding(Decoder& decoder) { return decoder.take_one_of({"rn", "rz", "rp", "rm"}); }
inline int need_rounding(Decoder& decoder) { return decoder.need_one_of({"rn", "rz", "rp", "rm"}); }

struct Arity {
  enum class Rounding : u8 { none, optional, needed };

  int sources;
  Rounding rounding;
};

// Of an arithmetic instruction.
std::optional<Arity> arity_of(std::string_view mnemonic);
u8 rounding_of(Decoder& decoder, Arity arity);

inline void need_target(const Decoder& decoder, int least) {
  if (decoder.target() < least) decoder.refuse("it needs sm_" + std::to_string(least) + " or later");
}

// A result and so many sources, all of one type.
inline void uniform_operands(Decoder& decoder, Type type, int sources) {
  decoder.destination(0, type);
  for (int index = 1; index <= sources; ++index) decoder.source(index, type);
  if (is_half_pair(type)) decoder.set_taint(Taint::halves);
}

namespace detail {

template <bool kIsPlain, class F, int... kSource>
[[gnu::flatten]] void run_eightwise(Warp& warp, const Instruction& instruction, Lanes active) {
  const Modifiers modifiers = kIsPlain ? Modifiers{} : instruction.mode_as<Modifiers>();
  const u32* sources[] = {warp.lanes(instruction[1 + kSource])...};
  u32* into = warp.lanes(instruction[0]);
  if (kIsPlain && active == kAllLanes) {
#pragma GCC unroll 4
    for (int first = 0; first < kLanes; first += kWidth)
      store_words(into + first, F{}(modifiers, load_words(sources[kSource] + first)...));
    return;
  }
  for (int first = 0; active != 0; first += kWidth, active >>= kWidth) {
    const u32 some = active & 0xFF;
    if (some == 0) continue;
    Words result = F{}(modifiers, load_words(sources[kSource] + first)...);
    if (some != 0xFF)
      result = (Words{1, 2, 4, 8, 16, 32, 64, 128} & some) != 0 ? result : load_words(into + first);
    store_words(into + first, result);
  }
}

}  // namespace detail

// As lanewise(), for a lambda of the Modifiers and of one to three Words. A plain handler takes the
// modifiers to be absent, and is unrolled.
template <bool kIsPlain = false, class F>
Handler eightwise(F) {
  if constexpr (std::is_invocable_v<F, Modifiers, Words>) {
    return detail::run_eightwise<kIsPlain, F, 0>;
  } else if constexpr (std::is_invocable_v<F, Modifiers, Words, Words>) {
    return detail::run_eightwise<kIsPlain, F, 0, 1>;
  } else {
    return detail::run_eightwise<kIsPlain, F, 0, 1, 2>;
  }
}

inline void set_host_rounding(int mode) {
#ifdef __AVX2__  // fesetround() also sets the x87's mode, slowly, and CUDA's expf() has an fma.rm.
  static constexpr u32 kModes[] = {_MM_ROUND_NEAREST, _MM_ROUND_TOWARD_ZERO, _MM_ROUND_UP, _MM_ROUND_DOWN};
  _mm_setcsr(_MM_MASK_MASK | _MM_EXCEPT_MASK | kModes[mode]);
#else
  static constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD};
  std::fesetround(kModes[mode]);
#endif
}

// The handler that `Make` gives, with the host rounding as the modifiers say.
template <class Make>
Handler rounding_as(Modifiers modifiers, Make) {
  static const Handler plain = Make{}();
  if (modifiers.rounding == cudaRoundNearest) return plain;
  return [](Warp& warp, const Instruction& instruction, Lanes active) {
    set_host_rounding(instruction.mode_as<Modifiers>().rounding);
    const volatile Handler opaque = plain;  // Or its arithmetic might be moved across these calls.
    opaque(warp, instruction, active);
    set_host_rounding(cudaRoundNearest);
  };
}

// Gives `compute` the lower halves of the registers, and then the upper ones if they are in use.
template <class Compute, class... Sources>
Words each_half(Modifiers modifiers, Compute compute, Sources... sources) {
  const Words low = compute(sources...);
  return modifiers.is_packed ? low | compute((sources >> 16)...) << 16 : low;
}

}  // namespace lb::ptx
