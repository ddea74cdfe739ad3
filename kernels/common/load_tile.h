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
      : words_{}, address_(address_of<Bits>(from, place)), count_(place.count) {
    at_edge_ = !Whole && (address_ < from.vectors_start || address_ > from.vectors_end - P::kBytes);
    const uint8_t* const first = global_at(address_ & ~std::uintptr_t{kSkewMask});
    const uint32_t reach = at_edge_ || count_ == 0 ? 0 : Whole ? P::kBytes : skew() + P::bytes_of(count_);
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
      if (skew() != 0) drop_bytes<P::kAccessBytes, P::kUnitBytes>(words, skew());
      if (at_edge_) read_units(words);
    }
    P piece;
#pragma unroll
    for (int i = 0; i < P::kWords; ++i) piece.word(i) = words[i];
    return piece;
  }

  // They get their bits from `fill`, which holds one code over and over.
  LB_DEVICE P piece(uint32_t fill = 0) const {
    P piece = unfilled();
    if (!Whole || fill != 0) piece.fill_from(Whole ? (count_ == 0 ? 0 : Width) : count_, fill);
    return piece;
  }

 private:
  static constexpr int kWords = P::kWords + (Whole ? 0 : P::kAccessWords);
  static constexpr uint32_t kSkewMask = Whole ? 0 : P::kAccessBytes - 1;

  LB_DEVICE uint32_t skew() const { return static_cast<uint32_t>(address_) & kSkewMask; }

  // Only a tensor's first and last pieces come here, so the code is short rather than fast.
  LB_DEVICE void read_units(uint32_t (&words)[kWords]) const {
    constexpr int kUnit = P::kUnitBytes;
#pragma unroll 1
    for (uint32_t left = P::bytes_of(count_); left > 0; left -= kUnit) {
      const uint32_t unit = detail::read_unit<kUnit>(global_at(address_) + left - kUnit) << (32 - 8 * kUnit);
#pragma unroll
      for (int i = P::kWords - 1; i >= 0; --i)
        words[i] = __funnelshift_r(i > 0 ? words[greater(i - 1, 0)] : unit, words[i], 32 - 8 * kUnit);
    }
  }

  uint32_t words_[kWords];
  std::uintptr_t address_;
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

// Starts a copy to shared memory of the aligned vector that lies `offset` bytes from the start of a run of
// `bytes`. It takes no registers from sm_80, so a thread may have any number on their way. On
// an H200, transposes gain 3 points of copy by passing through L1, and 2 by asking L2 for the next bytes too.
LB_DEVICE void stage_vector(uint8_t* to, const InputTensor& from, std::uintptr_t run, int offset,
                            uint32_t bytes) {
  const std::uintptr_t address = run + offset;
  if (address < from.vectors_start || address >= from.vectors_end) {
#pragma unroll 1
    for (int i = 0; i < kVectorBytes; ++i) {
      if (static_cast<uint32_t>(offset + i) < bytes) to[i] = global_at(address)[i];
    }
    return;
  }
#if LB_PTX_ARCH >= 800
  asm volatile("cp.async.ca.shared.global.L2::256B [%0], [%1], 16;"
               :
               : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(to))), "l"(address)
               : "memory");
#else
  detail::write(to, detail::read<uint4>(global_at(address)));
#endif
}

// A barrier for the block, after which all that it has staged is there.
LB_DEVICE void await_staged() {
#if LB_PTX_ARCH >= 800
  asm volatile("cp.async.wait_all;" : : : "memory");
#endif
  __syncthreads();
}

}  // namespace lb
