// Loads pieces from any address. A thread reads the aligned vectors that cover its piece, and shifts the
// piece out of them. Neighbours' vectors overlap, which the L1 cache absorbs. No thread needs another.
#pragma once

#include "kernels/common/piece.h"
#include "kernels/common/shifted_words.h"

namespace lb {

// A piece on its way. Making one starts the loads, and piece() waits for them: so make all that a thread
// needs, of every tensor, before the first piece().
template <int Bits, int Width = kChunk, bool Whole = false>
class Fetch {
  using P = Piece<Bits, Width>;

 public:
  Fetch() = default;

  LB_DEVICE Fetch(const InputTensor& from, const ChunkPlace& place) : words_{}, count_(place.count) {
    const std::uintptr_t address = address_of<Bits>(from, place);
    const uint8_t* const first = global_at(address & ~std::uintptr_t{kSkewMask});
    skew_ = static_cast<uint32_t>(address) & kSkewMask;
    uint32_t reach = count_ == 0 ? 0 : Whole ? P::kBytes : skew_ + P::bytes_of(count_);
    if (!Whole && (address < from.vectors_start || address > from.vectors_end - P::kBytes)) {
      read_units(first + skew_);
      reach = skew_ = 0;
    }
#pragma unroll
    for (int i = 0; i < kWords; i += P::kAccessWords) {
      if (4U * i >= reach) continue;
      const auto vector = detail::load_vectors<P::kAccessBytes>(first + 4 * i);
#pragma unroll
      for (int j = 0; j < P::kAccessWords; ++j) words_[i + j] = vector.word[j];
    }
  }

  // Elements that do not exist hold anything.
  LB_DEVICE P unfilled() const {
    uint32_t words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = words_[i];
    if constexpr (!Whole) {
      if (skew_ != 0) drop_bytes<P::kAccessBytes, P::kUnitBytes>(words, skew_);
    }
    P piece;
#pragma unroll
    for (int i = 0; i < P::kWords; ++i) piece.word(i) = words[i];
    return piece;
  }

  // They get their bits from `fill`, which holds one code over and over.
  LB_DEVICE P piece(uint32_t fill = 0) const {
    P piece = unfilled();
    if (Whole ? count_ == 0 && fill != 0 : count_ < Width) {
#pragma unroll
      for (int i = 0; i < P::kWords; ++i) {
        const uint32_t kept = Whole ? 0 : low_bits(greater(count_ * Bits - 32 * i, 0));
        piece.word(i) = (piece.word(i) & kept) | (fill & ~kept);
      }
    }
    return piece;
  }

 private:
  static constexpr int kWords = P::kWords + (Whole ? 0 : P::kAccessWords);
  static constexpr uint32_t kSkewMask = Whole ? 0 : P::kAccessBytes - 1;

  // Only a tensor's first and last pieces come here, so the code is short rather than fast.
  LB_DEVICE void read_units(const uint8_t* from) {
    constexpr int kUnit = P::kUnitBytes;
#pragma unroll 1
    for (uint32_t left = P::bytes_of(count_); left > 0; left -= kUnit) {
      const uint32_t unit = detail::read_unit<kUnit>(from + left - kUnit) << (32 - 8 * kUnit);
#pragma unroll
      for (int i = P::kWords - 1; i >= 0; --i)
        words_[i] = __funnelshift_r(i > 0 ? words_[greater(i - 1, 0)] : unit, words_[i], 32 - 8 * kUnit);
    }
  }

  uint32_t words_[kWords];
  uint32_t skew_;
  int count_;
};

template <int Bits, int Width = kChunk, bool Whole = false>
LB_DEVICE Piece<Bits, Width> load_piece(const InputTensor& from, const ChunkPlace& place, uint32_t fill = 0) {
  return Fetch<Bits, Width, Whole>(from, place).piece(fill);
}

template <bool Whole = false, int Bits, int Width, int Count>
LB_DEVICE void load_tile(const InputTensor& from, const ChunkPlace (&places)[Count],
                         Piece<Bits, Width> (&pieces)[Count], uint32_t fill = 0) {
  Fetch<Bits, Width, Whole> fetches[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) fetches[i] = {from, places[i]};
#pragma unroll
  for (int i = 0; i < Count; ++i) pieces[i] = fetches[i].piece(fill);
}

}  // namespace lb
