// A run of a row's columns, held by a team. Columns outside the run cost nothing.
//
// Chunks start where the output's vectors do, so no store is shifted, nor a load of a tensor that lies alike.
// The up to 7 elements at each end go singly. So no chunk needs a test for each element, and 4,097 columns
// take as many threads as 4,096.
#pragma once

#include <utility>

#include "kernels/common/lookahead.h"
#include "kernels/common/store_tile.h"
#include "kernels/rows/slots.h"
#include "kernels/rows/team.h"

namespace lb {

// The part of a span's columns `from` to `to` - 1 that falls to this block. The blocks of a cluster take
// equal ones. Chunks start `lead` columns before a multiple of 8.
struct Cut {
  static constexpr int kMostSingles = 2 * (kChunk - 1);

  LB_DEVICE Cut(const Span& span, int lead, int from, int to)
      : first(from), last(to), start(from + lesser(-(lead + from) & (kChunk - 1), to - from)) {
    if (span.log2_blocks > 0) {
      const int each = (((((to - from) >> 3) - 1) >> span.log2_blocks) + 1) * kChunk;
      start = lesser(start + span.block * each, to);
      if (span.block > 0) first = start;
      if (span.block + 1 < 1 << span.log2_blocks) last = lesser(start + each, to);
    }
    end = start + ((last - start) & -kChunk);
  }

  LB_DEVICE int singles() const { return last - first - (end - start); }
  LB_DEVICE int single(int index) const {
    return index + (index < start - first ? first : first + end - start);
  }

  int first;
  int last;
  int start;  // Of the whole chunks.
  int end;
};

// The same address, which the compiler must then compute once. Left alone, nvcc builds each chunk's anew from
// the row's number.
template <class Byte>
LB_DEVICE Byte* computed_once(Byte* address) {
#if LB_PTX_ARCH > 0
  asm volatile("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
#endif
  return address;
}

// What a kernel knows of its tensors. Each promise spares registers.
enum class Fit {
  whole,  // Runs are whole chunks, which are aligned in every tensor.
  alike,  // Chunks that are aligned in the output are so in the inputs.
  any,
};

// Whether whole rows of this output have no single elements.
inline bool is_whole_run(const OutputRows& output, int bits, int64_t cols) {
  return cols % kChunk == 0 && output.start_on(bits * kChunk / 8);
}

// Whether Fit::alike holds for every row of an input.
inline bool lies_alike(const InputRows& input, int bits, const OutputRows& output, int output_bits) {
  const auto phases = [](const auto& rows, int unit) {
    return std::pair{reinterpret_cast<std::uintptr_t>(rows.data) / unit,
                     static_cast<std::uintptr_t>(rows.pitch / unit)};
  };
  const auto [start, pitch] = phases(input, bits / 8);
  const auto [output_start, output_pitch] = phases(output, output_bits / 8);
  return ((start - output_start) | (pitch - output_pitch)) % (8 * kVectorBytes / bits) == 0;
}

// A member holds up to Steps chunks of each of `Tensors`, at `Bits` an element.
template <int Steps, int Bits, int Tensors, Fit Known>
class HeldRun {
  static constexpr bool kWhole = Known == Fit::whole;

 public:
  static constexpr int kSteps = Steps;

  // Of dynamic shared memory, for each member of a team of this size.
  LB_HOST_DEVICE static int shared_words(int members) {
    return kWhole ? 0 : Tensors * (members >= 16 ? 1 : members >= 4 ? 4 : Cut::kMostSingles);
  }

  // The output has elements of 2^log2_unit bytes.
  LB_DEVICE HeldRun(const Span& span, const OutputRows& to, int log2_unit, int first, int last)
      : span_(span),
        cut_(span, kWhole ? 0 : detail::misalignment(to.data + span.row * to.pitch, 32) >> log2_unit, first,
             last),
        origin_(cut_.start + span.member * kChunk),
        reach_(cut_.end - origin_) {
    if (to.gapped_row_bytes != 0 && span.member == 0 && span.cols > 0)
      detail::prefetch_ends(address_of<8>(to, {span.row, 0}), to.gapped_row_bytes);
  }

  LB_DEVICE const Span& span() const { return span_; }
  LB_DEVICE const Cut& cut() const { return cut_; }
  LB_DEVICE int origin() const { return origin_; }  // The span's column from which slots count.
  LB_DEVICE uint32_t* spare_words() const { return words() + blockDim.x * shared_words(span_.members); }

  // The tensor as slots take it.
  template <int TensorBits, class Tensor>
  LB_DEVICE Tensor from_origin(Tensor tensor) const {
    tensor.data = computed_once(tensor.template at<TensorBits>(span_.row, span_.col + origin_));
    return tensor;
  }

  // Calls use(fetch(slot), slot) for each of the member's slots. `shifts` says whether a tensor from_origin()
  // is misaligned.
  template <class Fetcher, class Use>
  LB_DEVICE void load(bool shifts, const Fetcher& fetch, const Use& use) {
    if constexpr (kWhole) {
      load_chunks<true>(fetch, use);
    } else {
      auto single = fetch(first_single());
      constexpr bool kAlike = Known != Fit::any;
      kAlike || !shifts ? load_chunks<true>(fetch, use) : load_chunks<kAlike>(fetch, use);
#pragma unroll 1
      for (auto slot = first_single(); slot.exists(); slot = after(slot), single = fetch(slot))
        use(single, slot);
    }
  }

  // Asks the cache for the run in a tensor with elements of this size.
  LB_DEVICE void prefetch(const InputRows& tensor, int unit) const {
    constexpr int kLine = 128;
    const uint8_t* row = tensor.data + span_.row * tensor.pitch + span_.col * unit;
#pragma unroll 1
    for (int at = cut_.first * unit + span_.member * kLine; at < cut_.last * unit;
         at += span_.members * kLine)
      prefetch_line(row + at);
  }

  template <class Visit>
  LB_DEVICE void for_each(const Visit& visit) {
    for_each_chunk(visit);
    for_each_single(visit);
  }

  // Stores the Packed<ToBits> that make(slot) gives. The whole warp must call it.
  template <int ToBits, class Make>
  LB_DEVICE void store(const OutputRows& rows, const Make& make) {
    const OutputRows to = from_origin<ToBits>(OutputRows{rows.data, rows.pitch});
    if constexpr (ToBits == 32) {
      store_in_pairs(to, make);
    } else {
      for_each_chunk(
          [&](const auto& slot) { store_piece<true>(to, {0, slot.col, kChunk}, Piece<ToBits>{make(slot)}); });
    }
    for_each_single([&](const auto& slot) {
      detail::write_unit<ToBits / 8>(to.at<ToBits>(0, slot.col), make(slot).word[0]);
    });
  }

 private:
  LB_DEVICE static uint32_t* words() {
    extern __shared__ uint32_t dynamic_words[];
    return dynamic_words;
  }

  LB_DEVICE int col(int step) const { return step * span_.members * kChunk; }
  LB_DEVICE bool has(int step) const { return col(step) < reach_; }

  LB_DEVICE SingleSlot<Bits> single(uint32_t* held, int index) const {
    return {held, cut_.single(index) - origin_, index, cut_.singles()};
  }
  LB_DEVICE SingleSlot<Bits> first_single() const {
    return single(words() + threadIdx.x * Tensors, span_.member);
  }
  LB_DEVICE SingleSlot<Bits> after(const SingleSlot<Bits>& slot) const {
    return single(slot.held + blockDim.x * Tensors, slot.index + span_.members);
  }

  template <class Visit>
  LB_DEVICE void for_each_chunk(const Visit& visit) {
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      if (!has(step)) break;
      visit(ChunkSlot<Bits>{held_[step], col(step)});
    }
  }

  template <class Visit>
  LB_DEVICE void for_each_single(const Visit& visit) const {
#pragma unroll 1
    for (auto slot = first_single(); !kWhole && slot.exists(); slot = after(slot)) visit(slot);
  }

  // A 32-bit chunk is two vectors, each of half a sector. Neighbours trade one, and store whole sectors. The
  // mover would do so too, with twice the instructions, since it cannot know that their chunks are adjacent.
  template <class Make>
  LB_DEVICE void store_in_pairs(const OutputRows& to, const Make& make) {
    const int partner = span_.members > 1 ? 1 : 0;
    const bool odd = (span_.member & partner) != 0;
    const int even_reach = reach_ + (odd ? kChunk : 0);
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
      if (!any_lane(has(step))) break;
      const Packed<32> chunk = make(ChunkSlot<Bits>{held_[step], col(step)});
      Piece<32, 4> vectors[2];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t traded = shuffle_xor(either(odd, chunk.word[i], chunk.word[4 + i]), partner);
        vectors[0].word(i) = either(odd, traded, chunk.word[i]);
        vectors[1].word(i) = either(odd, chunk.word[4 + i], traded);
      }
      const int first = col(step) - (odd ? 4 : 0);
      store_piece<true>(to, {0, first, col(step) < even_reach ? 4 : 0}, vectors[0]);
      store_piece<true>(to, {0, first + (4 << partner), col(step) + partner * kChunk < even_reach ? 4 : 0},
                        vectors[1]);
    }
  }

  // In place of a chunk that it does not have, a member takes the run's last. That needs no branch, and
  // cannot change a maximum.
  template <bool Aligned, class Fetcher, class Use>
  LB_DEVICE void load_chunks(const Fetcher& fetch, const Use& use) {
    if (!has(0)) return;
    const auto slot = [&](int step) {
      return ChunkSlot<Bits, Aligned>{held_[step], step == 0 ? 0 : lesser(col(step), reach_ - kChunk)};
    };
    decltype(fetch(slot(0))) fetched[Steps];
#pragma unroll
    for (int step = 0; step < Steps; ++step) fetched[step] = fetch(slot(step));
#pragma unroll
    for (int step = 0; step < Steps; ++step) use(fetched[step], slot(step));
  }

  Span span_;
  Cut cut_;
  int origin_;
  int reach_;  // From there to the end of the chunks.
  Packed<Bits> held_[Steps][Tensors];
};

// Sets 16-bit elements `first` to `last` - 1 of `row` to the code that `pair` holds twice.
LB_DEVICE void fill_run(const Span& span, uint8_t* row, int first, int last, uint32_t pair) {
  if (first >= last) return;
  const Cut cut(span, static_cast<int>(detail::misalignment(row, kVectorBytes) / 2), first, last);
#pragma unroll 1
  for (int col = cut.start + span.member * kChunk; col < cut.end; col += span.members * kChunk)
    store_piece<true>({row, 0}, {0, col, kChunk}, Piece<16>{{{pair, pair, pair, pair}}});
#pragma unroll 1
  for (int index = span.member; index < cut.singles(); index += span.members)
    detail::write_unit<2>(row + 2 * cut.single(index), pair);
}

}  // namespace lb
