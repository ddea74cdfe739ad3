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

  LB_DEVICE Fetch(const InputTensor& from, const ChunkPlace& place)
      : words_{}, address_(from.at<Bits>(place.row, place.col)), count_(place.count) {
    const auto start = reinterpret_cast<std::uintptr_t>(address_);
    const uint32_t bytes = P::bytes_of(count_);
    at_edge_ = !Whole && (start < from.vectors_start || start + bytes > from.vectors_end);
    const uint32_t reach = count_ == 0 || at_edge_ ? 0 : Whole ? P::kBytes : skew() + bytes;
#pragma unroll
    for (int i = 0; i < kWords; i += P::kAccessWords) {
      if (4U * i >= reach) continue;
      const auto vector = detail::load_vectors<P::kAccessBytes>(address_ - skew() + 4 * i);
#pragma unroll
      for (int j = 0; j < P::kAccessWords; ++j) words_[i + j] = vector.word[j];
    }
  }

  // Elements that do not exist get their bits from `fill`, which holds one code over and over.
  LB_DEVICE P piece(uint32_t fill = 0) const {
    uint32_t words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = words_[i];
    if constexpr (!Whole) {
      if (skew() != 0) drop_bytes<P::kAccessBytes, P::kUnitBytes>(words, skew());
      if (at_edge_) read_units(words);
    }
    P piece;
#pragma unroll
    for (int i = 0; i < P::kWords; ++i) piece.word(i) = Whole && count_ == 0 && fill != 0 ? fill : words[i];
    if (!Whole && count_ < Width) {
#pragma unroll
      for (int i = 0; i < P::kWords; ++i) {
        const uint32_t kept = low_bits(greater(count_ * Bits - 32 * i, 0));
        piece.word(i) = (piece.word(i) & kept) | (fill & ~kept);
      }
    }
    return piece;
  }

 private:
  static constexpr int kWords = P::kWords + (Whole ? 0 : P::kAccessWords);

  LB_DEVICE uint32_t skew() const { return Whole ? 0 : detail::misalignment(address_, P::kAccessBytes); }

  // Only a tensor's first and last pieces come here, so the code is short rather than fast.
  LB_DEVICE void read_units(uint32_t (&words)[kWords]) const {
    constexpr int kUnit = P::kUnitBytes;
#pragma unroll 1
    for (int byte = static_cast<int>(P::bytes_of(count_)) - kUnit; byte >= 0; byte -= kUnit) {
      const uint32_t unit = detail::read_unit<kUnit>(address_ + byte) << (32 - 8 * kUnit);
#pragma unroll
      for (int i = P::kWords - 1; i >= 0; --i)
        words[i] = __funnelshift_r(i > 0 ? words[greater(i - 1, 0)] : unit, words[i], 32 - 8 * kUnit);
    }
  }

  uint32_t words_[kWords];
  const uint8_t* address_;
  int count_;
  bool at_edge_;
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
