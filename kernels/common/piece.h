// A piece is what one thread moves at a time: one or more adjacent chunks of a row. A tile is a thread's
// pieces. load_tile.h and store_tile.h move them in aligned vectors, at any width, pitch and address.
#pragma once

#include "lastbit/device/chunk.h"

namespace lb {

inline constexpr int kVectorBytes = 16;

// Where a piece lies. With 4-bit elements, `col` is even.
struct ChunkPlace {
  int64_t row;
  int64_t col;
  int count;  // Elements that exist, up to the piece's width. With 0, `row` and `col` may be anything.
};

template <int Bits, int Width = kChunk>
struct Piece {
  static constexpr int kChunks = Width / kChunk;
  static constexpr int kBytes = Bits * Width / 8;
  static constexpr int kWords = kBytes / 4;
  static constexpr int kUnitBytes = Packed<Bits>::kUnitBytes;
  static constexpr int kAccessBytes = lesser(kBytes, kVectorBytes);  // Of one load or store.
  static constexpr int kAccessWords = kAccessBytes / 4;
  Packed<Bits> chunk[kChunks];

  LB_DEVICE uint32_t& word(int i) { return chunk[i / Packed<Bits>::kWords].word[i % Packed<Bits>::kWords]; }
  LB_DEVICE uint32_t word(int i) const {
    return chunk[i / Packed<Bits>::kWords].word[i % Packed<Bits>::kWords];
  }
  LB_DEVICE static uint32_t bytes_of(int count) { return (static_cast<uint32_t>(count) * Bits + 7) / 8; }
};

// Whether rows of `cols` elements divide into whole, aligned pieces of `width`. A kernel may then move this
// tensor with Whole set, which leaves out the shifts and the ragged ends.
template <class Byte>
bool is_whole(const Rows<Byte>& tensor, int bits, int64_t cols, int width) {
  return cols % width == 0 && tensor.start_on(lesser(bits * width / 8, kVectorBytes));
}

// An input, with the bounds that loads keep to. A vector may take in a gap or another row, but nothing
// outside the tensor.
struct InputTensor : InputRows {
  InputTensor() = default;
  InputTensor(const InputRows& tensor, int64_t rows, int64_t row_bytes) : InputRows(tensor) {
    const auto start = reinterpret_cast<std::uintptr_t>(data);
    vectors_start = (start + kVectorBytes - 1) / kVectorBytes * kVectorBytes;
    vectors_end = (start + static_cast<uint64_t>(rows - 1) * pitch + row_bytes) / kVectorBytes * kVectorBytes;
  }

  std::uintptr_t vectors_start;
  std::uintptr_t vectors_end;
};

}  // namespace lb
