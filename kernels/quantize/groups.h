// Quantizes groups that lie along a row within a warp, a piece to each lane. An op's kernel is a line or two
// around Groups, with its source (sources.h) and its quantizer (quantizers.h).
#pragma once

#include <bit>

#include "kernels/common/chunk_grid.h"
#include "kernels/common/lookahead.h"
#include "kernels/common/store_tile.h"
#include "kernels/quantize/quantizers.h"
#include "kernels/quantize/sources.h"
#include "lastbit/device/magnitudes.h"
#include "lastbit/device/team.h"

namespace lb {

inline constexpr int kGroupPiece = 2 * kChunk;
inline constexpr int kLongestGroup = kMinWarpSize * kGroupPiece;
inline constexpr int64_t kSmallCount =
    (int64_t{1} << 31) - 2 * kLongestGroup;  // Of threads or columns, for 32 bits.

// Encodes a piece, in which element i is under factor_of(i), and stores it. The whole warp must call it.
// `Threads` is store_piece's.
template <class Value, bool Whole, int Threads = 0, class Quantizer, int Width, class FactorOf>
LB_DEVICE void store_codes(const Quantizer& quantizer, const Piece<Value::kBits, Width>& piece,
                           const ChunkPlace& place, const FactorOf& factor_of) {
  Floats values[Width / kChunk];
  unpack_chunks(Value{}, piece.chunk, values);
  quantizer.encode(values, factor_of, [&]<int Bits>(const Packed<Bits>(&codes)[Width / kChunk]) {
    Piece<Bits, Width> out;
#pragma unroll
    for (int i = 0; i < Width / kChunk; ++i) out.chunk[i] = codes[i];
    store_piece<Whole, Threads>(quantizer.q, place, out);
  });
}

// The largest magnitude of each aligned run of `lanes` lanes. The whole warp must call it.
template <class Value, class Quantizer, int Chunks>
LB_DEVICE uint32_t group_amax(const Quantizer& quantizer, const Packed<Value::kBits> (&chunks)[Chunks],
                              int lanes) {
  const uint32_t amax = largest_magnitude<Value>(chunks, quantizer.skips_nan());
  if (!kHasScales<Quantizer>) return 0;
  return reduce_lanes<UnsignedMax>(amax, lanes);
}

// How a row's groups fall on lanes. Each has a slot of a power of two of them, of which the last may idle.
// But a wide piece takes two of the shortest groups.
template <int Width>
struct GroupSlots {
  constexpr LB_HOST_DEVICE GroupSlots(int group, int widest)
      : paired(Width > kGroupPiece && group == kGroupPiece), cols(paired ? Width : group) {
    for (; lanes * Width < widest; lanes *= 2) ++log2_lanes;
  }

  bool paired;
  int cols;  // From one slot to the next.
  int lanes = 1;
  int log2_lanes = 0;
};

// One kernel's way through a matrix. `Group` is the size of all its groups, or 0 if the plan has it.
template <class TheSource, bool Whole, int Width, int Group = 0>
class Groups {
 public:
  using Source = TheSource;
  using Value = typename Source::Value;
  static constexpr bool kWhole = Whole;
  static constexpr int kWidth = Width;
  static constexpr int kThreads = Tuning::kGroupThreads;
  static constexpr int kResident = Tuning::resident_group_blocks(Source::kLoadedBits * Width / 8, Whole);

  struct Plan {
    int64_t rows;
    int64_t cols;
    GroupSlots<Width> slots;
    int64_t lanes_to_a_row = ceil_div(cols, slots.cols) * slots.lanes;
    Divider by_row{static_cast<uint64_t>(greater<int64_t>(lanes_to_a_row, 1))};
    bool small = rows * lanes_to_a_row < kSmallCount;
    bool admits_next = admits_next_kernel(shape_for(kThreads));
    LaunchShape shape = shape_for(admits_next ? Tuning::kSmallCallGroupThreads : kThreads);
    Lookahead lookahead{};

    LaunchShape shape_for(int threads) const { return {ceil_div(rows * lanes_to_a_row, threads), threads}; }
  };

  static Plan plan_for(int64_t rows, int64_t cols, int group) {
    return {rows, cols, {group, Group > 0 ? Group : static_cast<int>(lesser<int64_t>(cols, group))}};
  }

  // It finds this thread's place, waits for earlier kernels, and starts the loads.
  LB_DEVICE Groups(const Source& source, const Plan& plan) : source_(source), slots_(plan.slots) {
    if constexpr (Group > 0) {
      constexpr GroupSlots<Width> kKnown(Group, Group);
      slots_ = kKnown;
    }
    using Index = std::conditional_t<Whole, uint32_t, int64_t>;
    const Index thread = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
    const Index row = Whole || plan.small ? plan.by_row.small_quotient(static_cast<uint32_t>(thread))
                                          : static_cast<Index>(plan.by_row.quotient(thread));
    const Index slot = (thread - row * static_cast<Index>(plan.lanes_to_a_row)) >> slots_.log2_lanes;
    const int in_slot = static_cast<int>(threadIdx.x & (slots_.lanes - 1)) * Width;
    const Index col = slot * slots_.cols + in_slot;
    const bool exists =
        row < static_cast<Index>(plan.rows) && in_slot < slots_.cols && col < static_cast<Index>(plan.cols);
    const int count =
        Whole ? Width
              : static_cast<int>(lesser<int64_t>(plan.cols - col, lesser(slots_.cols - in_slot, Width)));
    place_ = {row, col, exists ? count : 0};
    slot_ = slot;
    await_earlier_kernels();
    fetched_ = source.template fetch<Width, Whole>(place_);
    if (plan.admits_next) admit_next_kernel();
    plan.lookahead.ask();
  }

  LB_DEVICE const ChunkPlace& place() const { return place_; }
  LB_DEVICE int64_t slot() const { return slot_; }
  LB_DEVICE auto piece() const { return source_.values(fetched_); }

  // Returns the largest magnitude of this thread's groups.
  template <class Quantizer>
  LB_DEVICE uint32_t quantize(const Quantizer& quantizer) const {
    const auto own = piece();
    typename Quantizer::Factor factors[2];
    uint32_t amax = 0;
    if (Width > kGroupPiece && slots_.paired) {
#pragma unroll
      for (int half = 0; half < Width / kGroupPiece; ++half) {
        const Packed<Value::kBits> chunks[] = {own.chunk[2 * half], own.chunk[2 * half + 1]};
        const uint32_t of_half = group_amax<Value>(quantizer, chunks, 1);
        factors[half] =
            quantizer.scale(of_half, place_.row, 2 * slot_ + half, place_.count > half * kGroupPiece);
        amax = greater(amax, of_half);
      }
    } else {
      amax = group_amax<Value>(quantizer, own.chunk, slots_.lanes);
      const bool leads = (threadIdx.x & (slots_.lanes - 1)) == 0 && place_.count > 0;
      factors[0] = factors[1] = quantizer.scale(amax, place_.row, slot_, leads);
    }
    store_codes<Value, Whole, kThreads>(quantizer, own, place_,
                                        [&](int i) { return factors[i / kGroupPiece]; });
    quantizer.zero_padding();
    return amax;
  }

 private:
  const Source& source_;
  GroupSlots<Width> slots_;
  ChunkPlace place_;
  int64_t slot_;
  decltype(std::declval<Source>().template fetch<Width, Whole>({})) fetched_;
};

// Calls launch.operator()<Groups>(plan), for groups of kGroupPiece to kLongestGroup columns.
template <int Group = 0, class Source, class Quantizer, class Launch>
lb_status with_groups(const Source& source, const Quantizer& quantizer, int64_t rows, int64_t cols, int group,
                      const Launch& launch) {
  // A wide piece halves what shifts and scales cost an element, if it fits in registers. One to be stored has
  // at most 32 bytes.
  constexpr int kWide = !kHasScales<Quantizer>      ? 256 / Source::kBits
                        : Source::kLoadedBits == 16 ? 2 * kGroupPiece
                                                    : kGroupPiece;
  constexpr int kWhole = Group == kGroupPiece ? kWide : kGroupPiece;
  // Looking ahead gains 3 to 6 points on an H200 where instructions are the limit, and loses as many
  // elsewhere.
  const bool streams = std::is_same_v<Source, Plain<typename Source::Value>> &&
                       source.x.start_on(kVectorBytes) && quantizer.q.start_on(kVectorBytes) &&
                       quantizer.code_bits() == 8;
  const auto start = [&]<class G>() {
    auto plan = G::plan_for(rows, cols, group);
    if (!streams && Source::kBits == 16) plan.lookahead = source.lookahead(rows, cols, plan.shape.blocks);
    return launch.template operator()<G>(plan);
  };
  // This gains 10 points, and more after an activation. f32 has instructions to spare.
  if constexpr (Source::kBits == 16) {
    if (rows * cols < kSmallCount && group % kGroupPiece == 0 && source.is_whole(cols, kWhole) &&
        is_whole(quantizer.q, quantizer.code_bits(), cols, kWhole))
      return start.template operator()<Groups<Source, true, kWhole, Group>>();
  }
  return start.template operator()<Groups<Source, false, kWide, Group>>();
}

}  // namespace lb
