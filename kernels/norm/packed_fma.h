// Multiply-adds on pieces of f32, bf16 or f16.
#pragma once

#include <type_traits>

#include "kernels/common/piece.h"
#include "lastbit/device/chunk_arrays.h"

namespace lb {

template <class Input>
inline constexpr bool kFmaTakesPairs = LB_PTX_ARCH >= 900 && Input::kBits == 16;

// A piece of ones, or of negative zeros.
template <class Input, class P, bool Ones>
LB_DEVICE P filled() {
  constexpr uint32_t kOnes = Input::kBits == 32            ? 0x3F800000U
                             : std::is_same_v<Input, Bf16> ? 0x3F803F80U
                                                           : 0x3C003C00U;
  P piece;
#pragma unroll
  for (int i = 0; i < P::kWords; ++i)
    piece.word(i) = Ones ? kOnes : Input::kBits == 32 ? kSignBit : 0x80008000U;
  return piece;
}

// a * b + c, rounded to f32 and then to `Input`.
template <class Input, class P>
LB_DEVICE P rounded_fma(Floats (&a)[P::kChunks], P b, const P& c) {
#pragma unroll
  for (int i = 0; i < P::kChunks; ++i) {
    Floats factors;
    Floats terms;
    Input{}.unpack(b.chunk[i], factors);
    Input{}.unpack(c.chunk[i], terms);
#pragma unroll
    for (int j = 0; j < kChunk; ++j) terms[j] = fmaf(a[i][j], factors[j], terms[j]);
    b.chunk[i] = Input{}.pack(terms);
  }
  return b;
}

// The instruction for pairs rounds only once, which makes no difference to a sum or a product alone.
template <class Input, class P>
LB_DEVICE P packed_fma(P a, const P& b, const P& c) {
  if constexpr (kFmaTakesPairs<Input>) {
#if LB_PTX_ARCH >= 900
#pragma unroll
    for (int i = 0; i < P::kWords; ++i) {
      if constexpr (std::is_same_v<Input, Bf16>)
        asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a.word(i)) : "r"(b.word(i)), "r"(c.word(i)));
      else
        asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a.word(i)) : "r"(b.word(i)), "r"(c.word(i)));
    }
#endif
    return a;
  } else {
    Floats values[P::kChunks];
    unpack_chunks(Input{}, a.chunk, values);
    return rounded_fma<Input>(values, b, c);
  }
}

}  // namespace lb
