// A team is the threads that hold one row in their registers: some lanes of a warp, or a cluster of blocks.
// It deals out the whole chunks of a run of columns, and then the few elements at the run's two ends, one to
// a member. So no chunk needs a test for each element, and 4,097 columns take as many threads as 4,096.
#pragma once

#include "kernels/rows/row_cluster.h"

namespace lb::row_passes {

// A run has up to 7 single elements at each end, and a team that meets any needs a member for each.
inline constexpr int kMostSingles = 2 * (kChunk - 1);

// Where a member's first and last chunks may lie, in columns from the run's first chunk and from its own.
struct Deal {
  int offset;
  int reach;
};

// 2^log2_lanes lanes of a warp, and at least two.
struct LaneTeam {
  static constexpr int kChunks = 4;  // For each member.
  int log2_lanes;

  LB_DEVICE int member() const { return static_cast<int>(threadIdx.x) & ((1 << log2_lanes) - 1); }
  LB_DEVICE uint32_t line() const {
    return blockIdx.x * (kShortRowThreads >> log2_lanes) + (threadIdx.x >> log2_lanes);
  }
  LB_DEVICE bool has_line(uint32_t lines) const { return line() < lines; }
  LB_DEVICE int stride() const { return kChunk << log2_lanes; }
  LB_DEVICE Deal deal(int /*cols*/) const { return {member() * kChunk, INT32_MAX}; }

  template <class Reduction>
  LB_DEVICE typename Reduction::Value reduce(typename Reduction::Value value) const {
    return reduce_lanes<Reduction>(value, 1 << log2_lanes);
  }
};

// A cluster of 2^log2_blocks blocks.
struct BlockTeam {
  // Softmax in bf16 on an H200, as shares of a copy's speed, with 4 and with 8: 68% and 80% at 1024x131072,
  // and 81% and 93% at 32x2048x2048 with a causal mask and dropout.
  static constexpr int kChunks = 8;
  int log2_blocks;
  Divider by_members;

  LB_DEVICE int blocks() const { return 1 << log2_blocks; }
  LB_DEVICE int member() const {
    return static_cast<int>((blockIdx.x & (blocks() - 1)) * blockDim.x + threadIdx.x);
  }
  LB_DEVICE uint32_t line() const { return blockIdx.x >> log2_blocks; }
  LB_DEVICE bool has_line(uint32_t /*lines*/) const { return true; }
  LB_DEVICE int stride() const { return kMinWarpSize * kChunk; }

  // Each 32 lanes take an equal span of the run, however short that is.
  LB_DEVICE Deal deal(int cols) const {
    const uint32_t members = blockDim.x << log2_blocks;
    const auto chunks =
        static_cast<int>(by_members.small_quotient(static_cast<uint32_t>(cols) / kChunk + members - 1));
    const int lane = member() & (kMinWarpSize - 1);
    return {((member() - lane) * chunks + lane) * kChunk, (chunks - 1) * stride()};
  }

  template <class Reduction>
  LB_DEVICE typename Reduction::Value reduce(typename Reduction::Value value) const {
    return reduce_cluster<Reduction>(value, blocks());
  }
};

// One member's share of columns `first` to `last` - 1, in a row with this lead().
struct Share {
  template <class Team>
  LB_DEVICE Share(const Team& team, int lead, int first, int last) : stride(team.stride()) {
    const int head = lesser(-(lead + first) & (kChunk - 1), last - first);
    const int body = (last - first - head) & -kChunk;
    const Deal deal = team.deal(body);
    col = first + head + deal.offset;
    reach = lesser(body - kChunk - deal.offset, deal.reach);
    single_col = first + team.member() + (team.member() < head ? 0 : body);
    has_single = single_col < last;
  }

  LB_DEVICE bool has(int chunk) const { return chunk * stride <= reach; }

  int stride;  // Columns from one of its chunks to the next.
  int col;     // Of its first chunk.
  int reach;   // Columns from there to the last chunk that it may read. Negative if it has none.
  int single_col;
  bool has_single;
};

// The values of a share.
template <int Chunks>
struct Held {
  Floats chunks[Chunks];
  float single;
};

// Gives the largest value, or a NaN if there is one. In place of a chunk that it does not have, a member
// reads another of the run, which takes no branch and cannot change the row's maximum.
template <class Codec, int Chunks>
LB_DEVICE float load_share(Codec codec, const uint8_t* row, const Share& share, Held<Chunks>& held) {
  constexpr int kUnit = Codec::kBits / 8;
  Packed<Codec::kBits> single{};
  if (share.has_single)
    single.word[0] = detail::read_unit<kUnit>(row + static_cast<uint32_t>(share.single_col * kUnit));
  float largest = minus_inf();
  if (share.has(0)) {
    const uint8_t* from = row + static_cast<uint32_t>(share.col * kUnit);
    Packed<Codec::kBits> packed[Chunks];
#pragma unroll
    for (int chunk = 0; chunk < Chunks; ++chunk) {
      const uint32_t offset =
          lesser<uint32_t>(chunk * share.stride * kUnit, static_cast<uint32_t>(share.reach) * kUnit);
      packed[chunk] = detail::load_vectors<Codec::kBits>(from + offset);
    }
    largest = largest_of<Codec>(packed);
    detail::unpack_tile<Codec>(packed, held.chunks);
  }
  Floats values;
  codec.unpack(single, values);
  held.single = share.has_single ? values[0] : minus_inf();
  return max_or_nan(largest, held.single);
}

// The whole warp must call it. Storing f32 in pairs took 16384x4096 from 85% of a copy's speed to 97%, on an
// H200.
template <class Codec, int Chunks>
LB_DEVICE void store_share(Codec codec, uint8_t* row, const Share& share, const Held<Chunks>& held) {
  constexpr int kUnit = Codec::kBits / 8;
  if (share.has_single) {
    detail::write_unit<kUnit>(row + static_cast<uint32_t>(share.single_col * kUnit),
                              codec.pack({held.single}).word[0]);
  }
  uint8_t* to = row + static_cast<uint32_t>(share.col * kUnit);
#pragma unroll
  for (int chunk = 0; chunk < Chunks; ++chunk, to += static_cast<uint32_t>(share.stride * kUnit)) {
    if constexpr (Codec::kBits == 32) {
      store_chunk_in_pairs(OutputRows{to, 0}, {0, 0, share.has(chunk) ? kChunk : 0},
                           codec.pack(held.chunks[chunk]));
    } else if (share.has(chunk)) {
      detail::store_vectors(to, codec.pack(held.chunks[chunk]));
    }
  }
}

// The share may have any number of chunks.
template <class Codec>
LB_DEVICE void fill_share(Codec codec, uint8_t* row, const Share& share, float value) {
  constexpr int kUnit = Codec::kBits / 8;
  const auto same = codec.pack({value, value, value, value, value, value, value, value});
#pragma unroll 1
  for (int col = share.col; col <= share.col + share.reach; col += share.stride)
    detail::store_vectors(row + static_cast<uint32_t>(col * kUnit), same);
  if (share.has_single)
    detail::write_unit<kUnit>(row + static_cast<uint32_t>(share.single_col * kUnit), same.word[0]);
}

}  // namespace lb::row_passes
