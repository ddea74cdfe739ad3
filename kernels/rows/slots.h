// Where a member of a team keeps a chunk or a single element of a row. Both kinds of slot have one interface,
// so that an op writes its arithmetic once, for kWidth elements. `col` counts from the member's first chunk.
#pragma once

#include "kernels/common/load_tile.h"

namespace lb {

// In registers. Whole is the mover's.
template <int Bits, bool Whole = true>
struct ChunkSlot {
  static constexpr int kWidth = kChunk;
  Packed<Bits>* held;
  int col;

  template <int TensorBits>
  LB_DEVICE Fetch<TensorBits, kChunk, Whole> fetch(const InputTensor& from) const {
    return {from, {0, col, kChunk}};
  }

  LB_DEVICE Packed<Bits> read(int tensor = 0) const { return held[tensor]; }
  LB_DEVICE void write(const Packed<Bits>& chunk, int tensor = 0) const { held[tensor] = chunk; }
};

// In shared memory, since a small team's members have several. Its element is the first of a chunk.
template <int Bits>
struct SingleSlot {
  static constexpr int kWidth = 1;
  uint32_t* held;
  int col;
  int index;  // Among the run's singles,
  int count;  // of which there are so many.

  template <int TensorBits>
  struct Fetched {
    uint32_t code;
    LB_DEVICE Piece<TensorBits> piece() const { return {{{code}}}; }
  };

  LB_DEVICE bool exists() const { return index < count; }

  template <int TensorBits>
  LB_DEVICE Fetched<TensorBits> fetch(const InputTensor& from) const {
    return {exists() ? detail::read_unit<TensorBits / 8>(from.at<TensorBits>(0, col)) : 0};
  }

  LB_DEVICE Packed<Bits> read(int tensor = 0) const { return {{held[tensor]}}; }
  LB_DEVICE void write(const Packed<Bits>& chunk, int tensor = 0) const { held[tensor] = chunk.word[0]; }
};

}  // namespace lb
