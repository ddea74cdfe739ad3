// What one thread of norm_quantize does with its share of a row, which it holds as floats.
#pragma once

#include "kernels/quantize/groups.h"

#ifndef KNOB
#define KNOB(name, value) (value)
#endif
#ifndef NSTEPS
#define NSTEPS 2
#endif

namespace lb::ops::norm_quantize {

inline constexpr int kSteps = NSTEPS;

// The columns of a piece. It has 32 bytes, the most that can be stored at once.
constexpr int piece_width(int bits) { return 256 / bits; }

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

// How a row's pieces are dealt. Each aligned run of lanes takes kSteps turns at its own stretch of the row.
struct Dealing {
  int run_lanes;
  int group_lanes;      // Those that share a scale, unless the whole row does.
  int log2_group;       // Of its columns.
  bool run_is_a_group;  // Then a thread needs one scale, and otherwise one for each piece.
};

struct Problem {
  int64_t cols;
  float count;  // The same.
  float inverse_count;
  float eps;
  lb_format dtype;
  bool centers;  // norm=layer
  bool fast;
  bool scale_per_row;
  Dealing dealing;
  InputTensor x;
  InputTensor residual;  // Null data if there is none, and likewise the bias.
  InputTensor weight;
  InputTensor bias;
  OutputRows residual_out;
  AnyQuantizer quantizer;
  Lookahead lookahead;
};

// Calls visit(codec). One uniform branch for a whole share costs less than a kernel for each format would.
template <int Bits, class Visit>
LB_DEVICE void with_codec(const Problem& problem, const Visit& visit) {
  if constexpr (Bits == 32)
    visit(F32{});
  else
    problem.dtype == LB_BF16 ? visit(Bf16{}) : visit(F16{});
}

// A thread's normalized values, in x's format.
template <int Bits, bool Whole>
struct Normalized {
  static constexpr int kWidth = piece_width(Bits);
  static constexpr int kPieceChunks = kWidth / kChunk;
  static constexpr int kChunks = kSteps * kPieceChunks;

  const Problem& problem;
  ChunkPlace places[kSteps];
  Packed<Bits> chunks[kChunks];

  // Of so many pieces.
  template <int Steps = kSteps>
  LB_DEVICE uint32_t amax(bool skips_nan, int first_step = 0) const {
    Packed<Bits> chosen[Steps * kPieceChunks];
#pragma unroll
    for (int i = 0; i < Steps * kPieceChunks; ++i) chosen[i] = chunks[first_step * kPieceChunks + i];
    uint32_t largest;
    with_codec<Bits>(problem,
                     [&]<class Codec>(Codec) { largest = largest_magnitude<Codec>(chosen, skips_nan); });
    return largest;
  }

  // `of_row` counts only with a scale for each row.
  LB_DEVICE void store(const GroupScale& of_row) const {
    const AnyQuantizer& quantizer = problem.quantizer;
    if (quantizer.scheme == LB_SCHEME_DYNAMIC) {
      GroupScale scales[kSteps];
      if (problem.scale_per_row || problem.dealing.run_is_a_group) {
        const GroupScale one = problem.scale_per_row ? of_row : group_scale<kSteps>(quantizer.dynamic, 0);
#pragma unroll
        for (GroupScale& scale : scales) scale = one;
      } else {
#pragma unroll
        for (int i = 0; i < kSteps; ++i) scales[i] = group_scale<1>(quantizer.dynamic, i);
      }
      encode(quantizer.dynamic, scales);
    } else if (quantizer.scheme == LB_SCHEME_MX) {
      float multipliers[kSteps];
#pragma unroll
      for (int i = 0; i < kSteps; ++i) multipliers[i] = group_scale<1>(quantizer.mx, i);
      encode(quantizer.mx, multipliers);
    } else {
      store_chunks(quantizer.y, chunks);
    }
  }

 private:
  // Of the group that holds so many pieces of each of its lanes.
  template <int Steps, class Quantizer>
  LB_DEVICE typename Quantizer::Factor group_scale(const Quantizer& quantizer, int first_step) const {
    const int lanes = problem.dealing.group_lanes;
    const uint32_t largest = reduce_lanes<UnsignedMax>(amax<Steps>(quantizer.skips_nan(), first_step), lanes);
    const ChunkPlace& place = places[first_step];
    return quantizer.scale(largest, place.row, place.col >> problem.dealing.log2_group,
                           (threadIdx.x & (lanes - 1)) == 0 && place.count > 0);
  }

  template <class Quantizer>
  LB_DEVICE void encode(const Quantizer& quantizer,
                        const typename Quantizer::Factor (&factors)[kSteps]) const {
    Floats values[kChunks];
    with_codec<Bits>(problem, [&](auto codec) { unpack_chunks(codec, chunks, values); });
    quantizer.encode(
        values, [&](int i) { return factors[i / kWidth]; },
        [&](const auto& codes) { store_chunks(quantizer.q, codes); });
  }

  template <int CodeBits>
  LB_DEVICE void store_chunks(const OutputRows& to, const Packed<CodeBits> (&codes)[kChunks]) const {
    Piece<CodeBits, kWidth> pieces[kSteps];
#pragma unroll
    for (int i = 0; i < kChunks; ++i) pieces[i / kPieceChunks].chunk[i % kPieceChunks] = codes[i];
    store_tile<Whole>(to, places, pieces);
  }
};

template <int Bits, bool Whole>
class Share {
 public:
  static constexpr int kWidth = piece_width(Bits);
  using Held = Piece<Bits, kWidth>;
  static constexpr int kChunks = kSteps * Held::kChunks;

  Floats values[kChunks];

  // Of the `cols` columns from `start`. Its values are x, or the rounded x + residual, which the row's last
  // reader `stores`.
  LB_DEVICE Share(const Problem& problem, int64_t row, int64_t start, int cols, int member, bool stores)
      : problem_(problem) {
    const int lanes = problem.dealing.run_lanes;
    const int first = (member & -lanes) * (kSteps - 1) + member;
    Fetch<Bits, kWidth, Whole> x[kSteps];
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      const int col = (first + i * lanes) * kWidth;
      const int count = Whole ? col < cols ? kWidth : 0 : greater(lesser(cols - col, int{kWidth}), 0);
      places_[i] = {row, start + static_cast<uint32_t>(col), count};
      x[i] = {problem.x, places_[i]};
    }
    if constexpr (Whole && kSteps == 2) fetch_weights();
    Held pieces[kSteps];
    if (problem.residual.data == nullptr) {
#pragma unroll
      for (int i = 0; i < kSteps; ++i) pieces[i] = x[i].piece();
    } else {
      load_tile<Whole>(problem.residual, places_, pieces);
      with_codec<Bits>(problem, [&](auto codec) {
#pragma unroll
        for (int i = 0; i < kSteps; ++i) {
          Floats sums[Held::kChunks];
          Floats terms[Held::kChunks];
          unpack_chunks(codec, x[i].piece().chunk, sums);
          unpack_chunks(codec, pieces[i].chunk, terms);
          each_value(sums, [&](float& sum, int j) { sum += terms[j / kChunk][j % kChunk]; });
          pack_chunks(codec, sums, pieces[i].chunk);
        }
      });
      if (stores) store_tile<Whole>(problem.residual_out, places_, pieces);
    }
    with_codec<Bits>(problem, [&](auto codec) {
#pragma unroll
      for (int c = 0; c < kChunks; ++c)
        codec.unpack(pieces[c / Held::kChunks].chunk[c % Held::kChunks], values[c]);
    });
  }

  LB_DEVICE void subtract(float mean) {
    each_value(values, [&](float& value, int) { value -= mean; });
    if (places_[kSteps - 1].count == kWidth) return;
    each_value(values, [&](float& value, int i) {
      value = (Whole ? 0 : i % kWidth) < places_[i / kWidth].count ? value : 0;
    });
  }

  // Times the factor and the weight, plus the bias.
  LB_DEVICE Normalized<Bits, Whole> normalized(float factor) {
    if constexpr (!Whole || kSteps != 2) fetch_weights();
    Normalized<Bits, Whole> result{problem_};
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      const Held weights = weights_[i].piece();
      Held piece;
      if (problem_.bias.data == nullptr) {
        with_codec<Bits>(problem_,
                         [&](auto codec) { piece = weighed<false>(codec, i, factor, weights, {}); });
      } else {
        const Held biases = load_piece<Bits, kWidth, Whole>(problem_.bias, in_first_row(i));
        with_codec<Bits>(problem_,
                         [&](auto codec) { piece = weighed<true>(codec, i, factor, weights, biases); });
      }
      // A factor of NaN reaches elements that do not exist, and FP4 stores one at the end of an odd row.
      if (!Whole && places_[i].count % 2 != 0) {
#pragma unroll
        for (int j = 0; j < Held::kWords; ++j)
          piece.word(j) &= low_bits(greater(places_[i].count * Bits - 32 * j, 0));
      }
      result.places[i] = places_[i];
#pragma unroll
      for (int j = 0; j < Held::kChunks; ++j) result.chunks[i * Held::kChunks + j] = piece.chunk[j];
    }
    return result;
  }

 private:
  LB_DEVICE ChunkPlace in_first_row(int step) const { return {0, places_[step].col, places_[step].count}; }

  LB_DEVICE void fetch_weights() {
#pragma unroll
    for (int i = 0; i < kSteps; ++i) weights_[i] = {problem_.weight, in_first_row(i)};
  }

  template <bool Biased, class Codec>
  LB_DEVICE Held weighed(Codec codec, int step, float factor, const Held& weights, const Held& biases) const {
    Held piece;
#pragma unroll
    for (int c = 0; c < Held::kChunks; ++c) {
      Floats results;
      Floats bias;
      codec.unpack(weights.chunk[c], results);
      codec.unpack(biases.chunk[c], bias);
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        const float value = values[step * Held::kChunks + c][i] * factor;
        results[i] = Biased ? fmaf(value, results[i], bias[i]) : value * results[i];
      }
      piece.chunk[c] = codec.pack(results);
    }
    return piece;
  }

  const Problem& problem_;
  ChunkPlace places_[kSteps];
  Fetch<Bits, kWidth, Whole> weights_[kSteps];
};

}  // namespace lb::ops::norm_quantize
