// What one thread of norm_quantize does with its share of a row.
#pragma once

#include "kernels/norm/packed_fma.h"
#include "kernels/quantize/share.h"

namespace lb::ops::norm_quantize {

// The columns of a piece. It has 32 bytes, the most that can be stored at once.
LB_HOST_DEVICE constexpr int piece_width(int bits) { return 256 / bits; }

// The scheme is a uniform branch at the end of each kernel, so that the three share all code before it.
struct AnyQuantizer {
  explicit AnyQuantizer(const DynamicQuantizer& given) : scheme(LB_SCHEME_DYNAMIC), dynamic(given) {}
  explicit AnyQuantizer(const MxQuantizer& given) : scheme(LB_SCHEME_MX), mx(given) {}
  template <class Output>
  explicit AnyQuantizer(const NoQuantizer<Output>& given) : scheme(LB_SCHEME_NONE), y(given.q) {}

  lb_scheme scheme;
  union {
    DynamicQuantizer dynamic;
    MxQuantizer mx;
    OutputRows y;
  };
};

// How the two pieces of each lane fall into groups.
struct GroupLanes {
  int64_t groups;  // Of a row.
  int log2_group;  // Of its columns.
  int half;        // The lanes that hold half of a group. 0 if a piece is a group.
  int partner;     // The distance to those that hold the other half. 0 if they are the same lanes.
};

struct Problem {
  int64_t cols;
  int64_t ahead;        // How many rows on a thread prefetches,
  int64_t rows_to_ask;  // and in how many.
  float count;          // The same.
  float inverse_count;
  float eps;
  bool centers;  // norm=layer
  bool fast;
  bool scale_per_row;
  InputTensor x;
  InputTensor residual;  // Null data if there is none, and likewise the bias.
  InputTensor weight;
  InputTensor bias;
  OutputRows residual_out;
  AnyQuantizer quantizer;
  GroupLanes lanes{};
  bool admits_next = false;
};

template <class Input, bool Whole>
class NormShare : public Share<Input, Whole, piece_width(Input::kBits)> {
  static constexpr int kBits = Input::kBits;
  static constexpr int kWidth = piece_width(kBits);
  using Base = Share<Input, Whole, kWidth>;
  using Held = typename Base::Held;
  using Base::pieces;
  using Base::places;

 public:
  struct ChunkSums {
    float of[Base::kChunks];
  };

  // Takes x, or the rounded x + residual, which the row's last reader `stores`.
  LB_DEVICE NormShare(const Problem& problem, const Team& team, const RowPart& part, bool stores)
      : Base(team, part), problem_(problem) {
    const Fetch<kBits, kWidth, Whole> x[] = {{problem.x, places[0]}, {problem.x, places[1]}};
    // A few rows would otherwise wait for memory twice. Shifted weights would take too many registers.
    if constexpr (Whole) load_tile<Whole>(problem.weight, {in_first_row(0), in_first_row(1)}, weights_);
    if (problem.residual.data == nullptr) {
      pieces[0] = x[0].piece();
      pieces[1] = x[1].piece();
      return;
    }
    load_tile<Whole>(problem.residual, places, pieces);
#pragma unroll
    for (int i = 0; i < 2; ++i)
      pieces[i] = packed_fma<Input>(x[i].piece(), filled<Input, Held, true>(), pieces[i]);
    if (stores) store_tile<Whole>(problem.residual_out, places, pieces);
  }

  // Asks the cache for a later team's row. Neighbours take different pieces, so each asks for 64 bytes.
  LB_DEVICE void look_ahead() const {
    const int64_t col = places[0].col + (threadIdx.x % 2 == 0 ? 0 : apart());
    if (places[0].row < problem_.rows_to_ask && col < problem_.cols)
      prefetch_line(problem_.x.at<kBits>(places[0].row + problem_.ahead, col));
  }

  // Of each chunk's values, or of their squares. With Centers, the mean is taken off first.
  template <bool Squares, bool Centers>
  LB_DEVICE ChunkSums sums(float mean) const {
    ChunkSums sums{};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      Floats values[Held::kChunks];
      unpack<Centers>(i, mean, 1, values);
      each_value(values, [&](float value, int j) {
        float& sum = sums.of[i * Held::kChunks + j / kChunk];
        sum = Squares ? fmaf(value, value, sum) : sum + value;
      });
    }
    return sums;
  }

  // Replaces each value by (value - mean) * factor * weight + bias.
  LB_DEVICE void normalize(float mean, float factor) {
    const bool plain = !problem_.centers && problem_.bias.data == nullptr;
    if (kFmaTakesPairs<Input> && problem_.fast)
      plain ? normalize<true, true>(mean, factor) : normalize<true, false>(mean, factor);
    else
      plain ? normalize<false, true>(mean, factor) : normalize<false, false>(mean, factor);
  }

  // `of_row` counts only with a scale for each row.
  LB_DEVICE void store(const GroupScale& of_row) const {
    const AnyQuantizer& quantizer = problem_.quantizer;
    GroupLanes lanes = problem_.lanes;
    if (quantizer.scheme == LB_SCHEME_DYNAMIC) {
      GroupScale scales[] = {of_row, of_row};
      if (!problem_.scale_per_row) scale_groups(quantizer.dynamic, lanes, scales);
      this->encode(quantizer.dynamic, scales);
    } else if (quantizer.scheme == LB_SCHEME_MX) {
      float multipliers[2] = {};
      // It is in this range already, but saying so shortens the code.
      lanes.half = lesser(greater(lanes.half, 1), kMxBlock / kWidth / 2);
      scale_groups(quantizer.mx, lanes, multipliers);
      this->encode(quantizer.mx, multipliers);
    } else {
      store_tile<Whole>(quantizer.y, places, pieces);
    }
  }

 private:
  LB_DEVICE int apart() const { return static_cast<int>(places[1].col - places[0].col); }
  LB_DEVICE ChunkPlace in_first_row(int i) const { return {0, places[i].col, places[i].count}; }

  // A piece's (value - mean) * factor, and zero for what does not exist.
  template <bool Centers>
  LB_DEVICE void unpack(int i, float mean, float factor, Floats (&values)[Held::kChunks]) const {
    const int count = places[i].count;
    unpack_chunks(Input{}, pieces[i].chunk, values);
    const float own_mean = Centers && count > 0 ? mean : 0;
    each_value(values, [&](float& value, int) { value = (value - own_mean) * factor; });
    if (!Whole && count % kWidth != 0)
      each_value(values, [&](float& value, int j) { value = j < count ? value : 0; });
  }

  // Plain is an RMS norm with no bias. Fast rounds before the weight too, which saves unpacking it.
  template <bool Fast, bool Plain>
  LB_DEVICE void normalize(float mean, float factor) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Held weights = Whole ? weights_[i] : load_piece<kBits, kWidth>(problem_.weight, in_first_row(i));
      Held biases = filled<Input, Held, false>();  // Adding -0 changes nothing.
      if (!Plain && problem_.bias.data != nullptr)
        biases = load_piece<kBits, kWidth, Whole>(problem_.bias, in_first_row(i));
      Floats values[Held::kChunks];
      unpack<!Plain>(i, mean, factor, values);
      if constexpr (Fast) pack_chunks(Input{}, values, pieces[i].chunk);
      pieces[i] =
          Fast ? packed_fma<Input>(pieces[i], weights, biases) : rounded_fma<Input>(values, weights, biases);
    }
  }

  // Stores the scales of the groups that the two pieces lie in, and gives their factors. Half of a group's
  // lanes work out that of their first pieces, and the other half that of their second.
  template <class Quantizer>
  LB_DEVICE void scale_groups(const Quantizer& quantizer, const GroupLanes& lanes,
                              typename Quantizer::Factor (&factors)[2]) const {
    const uint32_t first = largest_magnitude<Input>(pieces[0].chunk, quantizer.skips_nan());
    const uint32_t second = largest_magnitude<Input>(pieces[1].chunk, quantizer.skips_nan());
    const auto factor_of = [&](uint32_t amax, bool of_second, bool leads) {
      const int64_t group = (places[0].col + (of_second ? apart() : 0)) >> lanes.log2_group;
      // A maximum of zero takes the slow path, so a group that does not exist gets another.
      const bool exists = group < lanes.groups;
      return quantizer.scale(exists ? amax : bits_of(1), places[0].row, group,
                             leads && exists && places[0].count > 0);
    };
    if (lanes.half == 0) {
#pragma unroll 1
      for (int i = 0; i < 2; ++i) {
        factors[0] = factors[1];
        factors[1] = factor_of(i == 0 ? first : second, i == 1, true);
      }
      return;
    }
    const bool upper = (threadIdx.x & lanes.partner) != 0;
    const uint32_t own = greater(upper ? second : first, shuffle_xor(upper ? first : second, lanes.partner));
    const auto factor =
        factor_of(reduce_lanes<UnsignedMax>(own, lanes.half), upper, (threadIdx.x & (lanes.half - 1)) == 0);
    detail::Words traded(factor);
#pragma unroll
    for (uint32_t& word : traded.word) word = shuffle_xor(word, lanes.partner);
    factors[0] = upper ? traded.value() : factor;
    factors[1] = upper ? factor : traded.value();
  }

  const Problem& problem_;
  Held weights_[2]{};
};

}  // namespace lb::ops::norm_quantize
