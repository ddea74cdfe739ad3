// Stores pieces at any address, and touches no other byte. Every store reaches the L2 cache, and a part of a
// 32-byte sector costs as much as all of it. So a warp regroups its pieces into aligned vectors.
#pragma once

#include "kernels/common/lookahead.h"
#include "kernels/common/store_lanes.h"

namespace lb {
namespace detail {

// This warp's share of an array of `Bytes` for each thread, and a sector's room for each warp.
template <int Threads, int Bytes>
LB_DEVICE uint8_t* warp_image() {
  __shared__ uint4 images[Threads * (Bytes + 1) / kVectorBytes];
  return reinterpret_cast<uint8_t*>(images) + (threadIdx.x - lane_index()) * (Bytes + 1);
}

// Copies a run from shared memory, at most `Bytes` for each lane: aligned vectors, and then the ends, an
// element to a lane.
template <int Unit, int Bytes, class VectorAt>
LB_DEVICE void copy_run(std::uintptr_t run, uint32_t length, const uint8_t* from, const VectorAt& vector_at) {
  const uint32_t lane = lane_index();
  const uint32_t head = lesser(static_cast<uint32_t>(0 - run) % kVectorBytes, length);
  const uint32_t tail = length - (length - head) % kVectorBytes;
  uint8_t* const to = global_at(run);
#pragma unroll
  for (int i = 0; i < ceil_div(Bytes, kVectorBytes); ++i) {
    const uint32_t step = i * warp_size() * kVectorBytes;
    const uint32_t at = head + lane * kVectorBytes;
    if (at + step < tail) write(to + at + step, vector_at(at + step));
  }
  const uint32_t at = lane * Unit + (lane * Unit < head ? 0 : tail - head);
  if (at < length) write_unit<Unit>(to + at, read_unit<Unit>(from + at));
  sync_warp();
}

// If the warp's pieces fill one run of memory from the first lane's first piece, lays them out in shared
// memory as they will lie, and copies that. Only the run has ends, however short the rows are.
template <int Threads, class P, int Count>
LB_DEVICE bool store_as_run(const std::uintptr_t (&addresses)[Count], const uint32_t (&bytes)[Count],
                            const P (&pieces)[Count]) {
  constexpr int kUnit = P::kUnitBytes;
  const std::uintptr_t run = shuffle_from<unsigned long long>(addresses[0], 0);
  uint32_t offsets[Count];
  uint32_t length = 0;
  uint32_t filled = 0;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    offsets[i] = static_cast<uint32_t>(lesser<uint64_t>(addresses[i] - run, 1 << 30));
    length = greater(length, bytes[i] == 0 ? 0 : offsets[i] + bytes[i]);
    filled += bytes[i];
  }
  length = warp_max(length);
  if (length != warp_sum(filled)) return false;

  // A word is written by the piece that holds its first byte. Then those that start inside it add theirs.
  uint8_t* const image = warp_image<Threads, Count * P::kBytes>();
  const uint32_t first = run % kVectorBytes;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const uint32_t skew = (first + offsets[i]) % 4 & ~(kUnit - 1U);
    const Spread<P> spread(pieces[i], skew, 0);
#pragma unroll
    for (uint32_t j = 0; j < P::kWords + (kUnit < 4 ? 1 : 0); ++j) {
      if (4 * j - skew < bytes[i]) write(image + (first + offsets[i] - skew) + 4 * j, spread.word[j]);
    }
  }
  sync_warp();
  if constexpr (kUnit < 4) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const uint32_t head = lesser((0 - first - offsets[i]) % 4, bytes[i]);
#pragma unroll
      for (uint32_t j = 0; j + kUnit < 4; j += kUnit) {
        if (j < head) write_unit<kUnit>(image + (first + offsets[i]) + j, pieces[i].word(0) >> 8 * j);
      }
    }
    sync_warp();
  }

  copy_run<kUnit, Count * P::kBytes>(run, length, image + first,
                                     [&](uint32_t at) { return read<uint4>(image + first + at); });
  return true;
}

// The same for whole pieces in order, which go in as they are, and are shifted on the way out. Dequantizing
// FP4 at an odd width gains 8 points of copy over shuffles, on an H200.
template <int Threads, class P, int Count>
LB_DEVICE bool store_as_whole_run(const std::uintptr_t (&addresses)[Count], const uint32_t (&bytes)[Count],
                                  const P (&pieces)[Count]) {
  const std::uintptr_t run = shuffle_from<unsigned long long>(addresses[0], 0);
  const auto offset = [](int piece) { return (lane_index() + piece * warp_size()) * P::kBytes; };
  bool in_order = run % P::kAccessBytes != 0;
#pragma unroll
  for (int i = 0; i < Count; ++i) in_order &= bytes[i] != 0 && addresses[i] == run + offset(i);
  if (!all_lanes(in_order)) return false;

  uint8_t* const image = warp_image<Threads, Count * P::kBytes>();
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    Packed<P::kBytes> packed;
#pragma unroll
    for (int j = 0; j < P::kWords; ++j) packed.word[j] = pieces[i].word(j);
    store_vectors(image + offset(i), packed);
  }
  sync_warp();
  copy_run<P::kUnitBytes, Count * P::kBytes>(run, warp_size() * Count * P::kBytes, image, [&](uint32_t at) {
    uint32_t words[5];
#pragma unroll
    for (uint32_t i = 0; i < 5; ++i) words[i] = read<uint32_t>(image + (at & ~3U) + 4 * i);
    drop_bytes<4, P::kUnitBytes>(words, at);
    return make_uint4(words[0], words[1], words[2], words[3]);
  });
  return true;
}

// Memory is slow to take a part of a sector, unless the cache has read the rest. On an H200, casting to rows
// of 201 bytes with gaps reaches 74 to 78% of copy with this, and 56 to 61% without.
LB_DEVICE void prefetch_ends(std::uintptr_t row, uint32_t bytes) {
  if (row % kSectorBytes != 0) prefetch_line(global_at(row));
  if ((row + bytes) % kSectorBytes != 0) prefetch_line(global_at(row + bytes - 1));
}

}  // namespace detail

// The whole warp must call it, with a count of 0 where a lane has nothing. Any places will do, but it is fast
// where adjacent lanes hold adjacent pieces. A kernel that names `Threads`, the most in its blocks, lends it
// that many tiles of shared memory, and gets short rows with no gaps stored as fast as long ones.
template <bool Whole = false, int Threads = 0, int Bits, int Width, int Count>
LB_DEVICE void store_tile(const OutputRows& to, const ChunkPlace (&places)[Count],
                          const Piece<Bits, Width> (&pieces)[Count]) {
  using P = Piece<Bits, Width>;
  std::uintptr_t addresses[Count];
  uint32_t bytes[Count];
  [[maybe_unused]] uint32_t all_bytes = 0;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    addresses[i] = address_of<Bits>(to, places[i]);
    bytes[i] = P::bytes_of(places[i].count);
    all_bytes |= bytes[i];
  }
  if (to.gapped_row_bytes != 0) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (places[i].col == 0 && bytes[i] != 0) detail::prefetch_ends(addresses[i], to.gapped_row_bytes);
    }
  }
  if constexpr (!Whole && Threads > 0) {
    if (any_lane(all_bytes % P::kBytes != 0)) {
      if (all_lanes(true) && detail::store_as_run<Threads>(addresses, bytes, pieces)) return;
    } else if constexpr (Count * P::kBytes > kVectorBytes) {
      if (detail::store_as_whole_run<Threads>(addresses, bytes, pieces)) return;
    }
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) detail::store_by_lanes<Whole>(addresses[i], bytes[i], pieces[i]);
}

template <bool Whole = false, int Threads = 0, int Bits, int Width>
LB_DEVICE void store_piece(const OutputRows& to, const ChunkPlace& place, const Piece<Bits, Width>& piece) {
  const ChunkPlace places[] = {place};
  const Piece<Bits, Width> pieces[] = {piece};
  store_tile<Whole, Threads>(to, places, pieces);
}

}  // namespace lb
