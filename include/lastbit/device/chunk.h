// A chunk is 8 adjacent elements of a row: what one thread loads, converts and stores at a time.
// Loads and stores take any address, use the widest accesses that it allows, and touch no other byte.
#pragma once

#include "lastbit/device/simt.h"

namespace lb {

inline constexpr int kChunk = 8;

// The packed codes of a chunk, as they lie in memory.
template <int Bits>
struct Packed {
  static constexpr int kBytes = Bits * kChunk / 8;
  static constexpr int kWords = kBytes / 4;
  static constexpr int kVectorBytes = kBytes < 16 ? kBytes : 16;
  static constexpr int kUnitBytes = Bits < 8 ? 1 : Bits / 8;  // What an address is always aligned to.
  uint32_t word[kWords];
};

namespace detail {

LB_DEVICE uint32_t misalignment(const void* address, uint32_t alignment) {
  return static_cast<uint32_t>(reinterpret_cast<std::uintptr_t>(address)) & (alignment - 1);
}

template <class T>
LB_DEVICE T read(const uint8_t* address) {
  return *reinterpret_cast<const T*>(address);
}

template <class T>
LB_DEVICE void write(uint8_t* address, T value) {
  *reinterpret_cast<T*>(address) = value;
}

template <int Bytes>
LB_DEVICE uint32_t read_unit(const uint8_t* address) {
  if constexpr (Bytes == 4) return read<uint32_t>(address);
  if constexpr (Bytes == 2) return read<uint16_t>(address);
  return *address;
}

template <int Bytes>
LB_DEVICE void write_unit(uint8_t* address, uint32_t value) {
  if constexpr (Bytes == 4) write(address, value);
  if constexpr (Bytes == 2) write(address, static_cast<uint16_t>(value));
  if constexpr (Bytes == 1) *address = static_cast<uint8_t>(value);
}

template <int Bits>
LB_DEVICE Packed<Bits> load_vectors(const uint8_t* from) {
  if constexpr (Bits == 4) {
    return {{read<uint32_t>(from)}};
  } else if constexpr (Bits == 8) {
    const auto vector = read<uint2>(from);
    return {{vector.x, vector.y}};
  } else if constexpr (Bits == 16) {
    const auto vector = read<uint4>(from);
    return {{vector.x, vector.y, vector.z, vector.w}};
  } else {
    const auto low = read<uint4>(from);
    const auto high = read<uint4>(from + 16);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }
}

template <int Bits>
LB_DEVICE void store_vectors(uint8_t* to, const Packed<Bits>& chunk) {
  const uint32_t* word = chunk.word;
  if constexpr (Bits == 4) write(to, word[0]);
  if constexpr (Bits == 8) write(to, make_uint2(word[0], word[1]));
  if constexpr (Bits >= 16) write(to, make_uint4(word[0], word[1], word[2], word[3]));
  if constexpr (Bits == 32) write(to + 16, make_uint4(word[4], word[5], word[6], word[7]));
}

}  // namespace detail

// Loads `count` elements, 1 to 8. The rest of the chunk is zero, but for the spare nibble of an odd FP4 row.
template <int Bits>
LB_DEVICE Packed<Bits> load_chunk(const uint8_t* from, int count) {
  using Chunk = Packed<Bits>;
  if (count == kChunk && detail::misalignment(from, Chunk::kVectorBytes) == 0) {
    return detail::load_vectors<Bits>(from);
  }
  Chunk chunk{};
#pragma unroll
  for (int byte = 0; byte < Chunk::kBytes; byte += Chunk::kUnitBytes) {
    if (byte * 8 < count * Bits) {
      chunk.word[byte / 4] |= detail::read_unit<Chunk::kUnitBytes>(from + byte) << (byte % 4 * 8);
    }
  }
  return chunk;
}

// Stores the bytes that hold the first `count` elements, 1 to 8.
template <int Bits>
LB_DEVICE void store_chunk(uint8_t* to, int count, const Packed<Bits>& chunk) {
  using Chunk = Packed<Bits>;
  if (count == kChunk && detail::misalignment(to, Chunk::kVectorBytes) == 0) {
    detail::store_vectors(to, chunk);
    return;
  }
#pragma unroll
  for (int byte = 0; byte < Chunk::kBytes; byte += Chunk::kUnitBytes) {
    if (byte * 8 < count * Bits) {
      detail::write_unit<Chunk::kUnitBytes>(to + byte, chunk.word[byte / 4] >> (byte % 4 * 8));
    }
  }
}

// Rows of `Bits`-wide elements in global memory. Byte is uint8_t, const or not.
template <class Byte>
struct Rows {
  Byte* data;
  int64_t pitch;
  // Optional, and only for speed: the length of a row, if it is short and shares a sector with a gap.
  uint32_t gapped_row_bytes = 0;

  // `col` is even if Bits is 4.
  template <int Bits>
  LB_HOST_DEVICE Byte* at(int64_t row, int64_t col) const {
    return data + row * pitch + (Bits == 4 ? col >> 1 : col * (Bits / 8));
  }

  // Whether every row starts on a multiple of `bytes`, a power of two.
  LB_HOST_DEVICE bool start_on(uint32_t bytes) const {
    return ((reinterpret_cast<std::uintptr_t>(data) | pitch) & (bytes - 1)) == 0;
  }
};

using InputRows = Rows<const uint8_t>;
using OutputRows = Rows<uint8_t>;

}  // namespace lb
