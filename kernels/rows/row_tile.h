// A tile is the few chunks of one row that a thread holds in registers. Its format is a run-time value: one
// uniform branch for each tile costs less than it would to build and test a kernel for each pair of formats.
#pragma once

#include <type_traits>
#include <utility>

#include "kernels/common/formats.h"

namespace lb {

// One bit for each element of a tile, 8 for each chunk.
using TileBits = uint32_t;

LB_DEVICE uint32_t bits_of_chunk(TileBits bits, int chunk) { return bits >> (chunk * kChunk) & 0xFFU; }
LB_DEVICE bool has_element(TileBits bits, int chunk, int i) {
  return (bits >> (chunk * kChunk + i) & 1) != 0;
}

// Up to 32 adjacent lanes take a span of adjacent columns: each takes a chunk in turn, `Chunks` times over.
// Index is int wherever a row is short enough.
template <int Chunks, class Index>
struct TilePlace {
  static constexpr TileBits kAll = ~TileBits{0} >> (32 - Chunks * kChunk);

  LB_DEVICE TilePlace(Index span_col, int lane, int log2_lanes)
      : span(span_col),
        col(span_col + lane * kChunk),
        log2_stride(log2_lanes + 3),
        stride(1 << log2_stride) {}

  Index span;  // The span's first column. It may lie before the row.
  Index col;   // Of this lane's first chunk.
  int log2_stride;
  int stride;  // Columns from one chunk to the next.

  // The same for each of the lanes, so a branch on it does not diverge.
  LB_DEVICE bool span_is_between(Index first, Index last) const {
    return first <= span && span + Chunks * stride <= last;
  }

  // The elements left of column `limit`, which are the tile's first few.
  LB_DEVICE TileBits before(Index limit) const {
    const auto distance = static_cast<int>(lesser<Index>(greater<Index>(limit - col, 0), Chunks * stride));
    const int count = (distance >> log2_stride) * kChunk + lesser(distance & (stride - 1), kChunk);
    return static_cast<TileBits>((uint64_t{1} << count) - 1);
  }

  // The elements in columns `first` to `last` - 1.
  LB_DEVICE TileBits between(Index first, Index last) const { return before(last) & ~before(first); }
};

// Rows of f32, bf16 or f16.
template <class Byte>
struct WideRows {
  Rows<Byte> rows;
  lb_format format;

  LB_HOST_DEVICE int log2_unit() const { return format == LB_F32 ? 2 : 1; }
  LB_DEVICE Byte* at(int64_t line, int64_t col) const {
    return rows.data + line * rows.pitch + col * (1 << log2_unit());
  }

  // How many columns before the row its first chunk starts, if chunks are to be aligned in memory.
  LB_DEVICE int lead(int64_t line) const {
    return detail::misalignment(at(line, 0), 32) >> log2_unit() & (kChunk - 1);
  }

  int largest_lead() const {
    const auto bits = reinterpret_cast<std::uintptr_t>(rows.data) | static_cast<std::uintptr_t>(rows.pitch);
    return bits % (kChunk << log2_unit()) == 0 ? 0 : kChunk - 1;
  }

  // Whether each row has the same lead() as that row of `other`.
  template <class OtherByte>
  bool is_aligned_as(const WideRows<OtherByte>& other) const {
    const auto phases = [](const auto& of) {
      return std::pair{(reinterpret_cast<std::uintptr_t>(of.rows.data) >> of.log2_unit()) % kChunk,
                       (of.rows.pitch >> of.log2_unit()) % kChunk};
    };
    return phases(*this) == phases(other);
  }

  // A chunk that sticks out of its row stays inside the tensor, but for this many rows at each end.
  int64_t margin() const { return ceil_div(kChunk << log2_unit(), greater<int64_t>(rows.pitch, 1)); }
};

using WideInput = WideRows<const uint8_t>;
using WideOutput = WideRows<uint8_t>;

LB_DEVICE bool is_aligned(const void* address) { return detail::misalignment(address, 16) == 0; }

namespace detail {

template <bool Aligned, int Bits, int Chunks>
LB_DEVICE void load_packed(const uint8_t* from, int stride, TileBits wanted, bool whole_chunks,
                           Packed<Bits> (&packed)[Chunks]) {
  constexpr int kUnit = Bits / 8;
  if (Aligned || (whole_chunks && is_aligned(from))) {
#pragma unroll
    for (int chunk = 0; chunk < Chunks; ++chunk) {
      if (bits_of_chunk(wanted, chunk) != 0)
        packed[chunk] = load_vectors<Bits>(from + chunk * stride * kUnit);
    }
  } else {
#pragma unroll
    for (int chunk = 0; chunk < Chunks; ++chunk) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        if (!has_element(wanted, chunk, i)) continue;
        packed[chunk].word[i * kUnit / 4] |= read_unit<kUnit>(from + (chunk * stride + i) * kUnit)
                                             << (i * Bits % 32);
      }
    }
  }
}

template <int Bits>
LB_DEVICE void store_elements(uint8_t* to, uint32_t wanted, const Packed<Bits>& packed) {
  constexpr int kUnit = Bits / 8;
  if (wanted == 0xFF && is_aligned(to)) return store_vectors(to, packed);

#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    if (has_element(wanted, 0, i))
      write_unit<kUnit>(to + i * kUnit, packed.word[i * kUnit / 4] >> (i * Bits % 32));
  }
}

template <class Codec, int Chunks>
LB_DEVICE void unpack_tile(const Packed<Codec::kBits> (&packed)[Chunks], Floats (&values)[Chunks]) {
#pragma unroll
  for (int chunk = 0; chunk < Chunks; ++chunk) Codec{}.unpack(packed[chunk], values[chunk]);
}

template <class Codec, int Chunks, class Compute>
LB_DEVICE void store_vectors_of(uint8_t* to, int stride, const Compute& compute) {
#pragma unroll
  for (int chunk = 0; chunk < Chunks; ++chunk) {
    Floats values;
    compute(chunk, values);
    store_vectors(to + chunk * stride * (Codec::kBits / 8), Codec{}.pack(values));
  }
}

}  // namespace detail

// Loads the same tile of several tensors of one format, all before any is used. An element that is not wanted
// is 0, or with `whole_chunks` may be whatever lies at its address, which must then be readable. Aligned
// promises that, and addresses on 16 bytes.
template <bool Aligned, int Count, int Chunks>
LB_DEVICE void load_tiles(lb_format format, const uint8_t* const (&from)[Count], int stride, TileBits wanted,
                          bool whole_chunks, Floats (&values)[Count][Chunks]) {
  if (format == LB_F32) {
    Packed<32> packed[Count][Chunks] = {};
#pragma unroll
    for (int k = 0; k < Count; ++k)
      detail::load_packed<Aligned>(from[k], stride, wanted, whole_chunks, packed[k]);
#pragma unroll
    for (int k = 0; k < Count; ++k) detail::unpack_tile<F32>(packed[k], values[k]);
    return;
  }
  Packed<16> packed[Count][Chunks] = {};
#pragma unroll
  for (int k = 0; k < Count; ++k)
    detail::load_packed<Aligned>(from[k], stride, wanted, whole_chunks, packed[k]);
  if (format == LB_BF16) {
#pragma unroll
    for (int k = 0; k < Count; ++k) detail::unpack_tile<Bf16>(packed[k], values[k]);
  } else {
#pragma unroll
    for (int k = 0; k < Count; ++k) detail::unpack_tile<F16>(packed[k], values[k]);
  }
}

// compute(chunk, values) is called for each chunk just before it is stored, which spares registers.
template <int Chunks, class Compute>
LB_DEVICE void store_tile(lb_format format, uint8_t* to, int stride, TileBits wanted,
                          const Compute& compute) {
#pragma unroll
  for (int chunk = 0; chunk < Chunks; ++chunk, to += stride * (format == LB_F32 ? 4 : 2)) {
    const uint32_t elements = bits_of_chunk(wanted, chunk);
    if (elements == 0) continue;
    Floats values;
    compute(chunk, values);
    if (format == LB_F32) {
      detail::store_elements(to, elements, F32{}.pack(values));
    } else {
      detail::store_elements(to, elements, format == LB_BF16 ? Bf16{}.pack(values) : F16{}.pack(values));
    }
  }
}

// The same for every element, at an address on 16 bytes.
template <int Chunks, class Compute>
LB_DEVICE void store_whole_tile(lb_format format, uint8_t* to, int stride, const Compute& compute) {
  if (format == LB_BF16) return detail::store_vectors_of<Bf16, Chunks>(to, stride, compute);
  if (format == LB_F16) return detail::store_vectors_of<F16, Chunks>(to, stride, compute);
  detail::store_vectors_of<F32, Chunks>(to, stride, compute);
}

template <class Visitor>
LB_DEVICE void on_wide_codec(lb_format format, const Visitor& visit) {
  format == LB_BF16 ? visit(Bf16{}) : format == LB_F16 ? visit(F16{}) : visit(F32{});
}

// The largest element, or a NaN if there is one. From sm_80 an instruction compares pairs of 16-bit codes.
template <class Codec, int Chunks>
LB_DEVICE float largest_of(const Packed<Codec::kBits> (&packed)[Chunks]) {
  Floats values;
#if LB_PTX_ARCH >= 800
  if constexpr (Codec::kBits == 16) {
    uint32_t top = packed[0].word[0];
#pragma unroll
    for (int i = 1; i < 4 * Chunks; ++i) {
      if constexpr (std::is_same_v<Codec, Bf16>) {
        asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(top) : "r"(packed[i / 4].word[i % 4]));
      } else {
        asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(top) : "r"(packed[i / 4].word[i % 4]));
      }
    }
    Codec{}.unpack({{top}}, values);
    return max_or_nan(values[0], values[1]);
  }
#endif
  float largest = minus_inf();
#pragma unroll
  for (const auto& chunk : packed) {
    Codec{}.unpack(chunk, values);
#pragma unroll
    for (const float value : values) largest = max_or_nan(largest, value);
  }
  return largest;
}

// Sets the elements of `chosen` to `value`.
template <int Chunks>
LB_DEVICE void fill_tile(Floats (&values)[Chunks], TileBits chosen, float value) {
#pragma unroll
  for (int chunk = 0; chunk < Chunks; ++chunk) {
    if (bits_of_chunk(chosen, chunk) == 0) continue;
#pragma unroll
    for (int i = 0; i < kChunk; ++i)
      values[chunk][i] = has_element(chosen, chunk, i) ? value : values[chunk][i];
  }
}

}  // namespace lb
