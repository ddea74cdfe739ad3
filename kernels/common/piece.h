// A piece is what one thread moves at a time: one or more adjacent chunks of a row. A tile is a thread's
// pieces. load_tile.h and store_tile.h move them in aligned vectors, at any width, pitch and address.
#pragma once

#include "kernels/common/shifted_words.h"
#include "lastbit/device/chunk.h"

namespace lb {

inline constexpr int kVectorBytes = 16;
inline constexpr int kSectorBytes = 32;
inline constexpr int kMostPieceBytes =
    128;  // Bounds are at least this, so that a piece can be taken off them.

// The movers reckon in integers. This tells the compiler again that one is an address in global memory.
LB_DEVICE uint8_t* global_at(std::uintptr_t address) {
#if LB_PTX_ARCH > 0
  uint8_t* pointer;
  // Without the move, nvcc 13.0 forgets the assumption. With __cvta_global_to_generic, it hangs.
  asm volatile("mov.b64 %0, %1;" : "=l"(pointer) : "l"(address));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
#elif defined(__HIP_DEVICE_COMPILE__)
  return (uint8_t*)reinterpret_cast<__attribute__((address_space(1))) uint8_t*>(address);
#else
  return reinterpret_cast<uint8_t*>(address);  // NOLINT(performance-no-int-to-ptr)
#endif
}

// Where a piece lies. With 4-bit elements, `col` is even.
struct ChunkPlace {
  int64_t row;
  int64_t col;
  int count;  // Elements that exist, up to the piece's width. With 0, `row` and `col` may be anything.
};

template <int Bits, class Byte>
LB_DEVICE std::uintptr_t address_of(const Rows<Byte>& tensor, const ChunkPlace& place) {
  return reinterpret_cast<std::uintptr_t>(tensor.template at<Bits>(place.row, place.col));
}

template <int Bits, int Width = kChunk>
struct Piece {
  static constexpr int kChunks = (Width + kChunk - 1) / kChunk;  // Four f32 use half of one.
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

  // Elements from `count` on get their bits from `fill`, which holds one code over and over.
  LB_DEVICE void fill_from(int count, uint32_t fill = 0) {
    if (count == Width) return;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const uint32_t kept = low_bits(greater(count * Bits - 32 * i, 0));
      word(i) = (word(i) & kept) | (fill & ~kept);
    }
  }

  LB_DEVICE static uint32_t bytes_of(int count) { return Bits == 4 ? (count + 1U) / 2 : count * (Bits / 8U); }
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
    const std::uintptr_t end = start + static_cast<uint64_t>(rows - 1) * pitch + row_bytes;
    vectors_end = greater<std::uintptr_t>(end / kVectorBytes * kVectorBytes, kMostPieceBytes);
  }

  std::uintptr_t vectors_start;
  std::uintptr_t vectors_end;
};

}  // namespace lb
