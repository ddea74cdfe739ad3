// What one thread of dynamic_quantize does with its share of a tile: load it, find its maximum, store its
// codes.
#pragma once

#include "kernels/dynamic/group_tiling.h"
#include "lastbit/device/dynamic_scale.h"
#include "lastbit/device/magnitudes.h"

namespace lb::ops::dynamic_quantize {

struct Problem {
  GroupTiling tiling;
  InputRows x;
  InputRows smooth;  // With a pitch of 0. Null if there is none.
  OutputRows q;
  OutputRows scales;
  int64_t x_step;  // GroupTiling::step
  int64_t q_step;
  int64_t smooth_step;
  DynamicScaler scaler;
  uint32_t* partial_maxima;  // [groups, parts]
  int parts;                 // 0 unless groups are split.
};

// A call seen as a matrix with one group in each row, for dynamic_quantize_strips.cu. The rows of x and q
// start on 16 bytes.
struct GroupRows {
  InputRows x;
  OutputRows q;
  OutputRows scales;
  uint32_t count;
  int cols;
  DynamicScaler scaler;
};

bool suits_strips(int64_t groups, int64_t cols);
lb_status launch_strips(const GroupRows& groups, lb_format dtype, lb_stream stream);

// For those of them that dynamic_quantize_int8.cu takes.
bool suits_int8_rows(const GroupRows& groups, lb_format dtype);
lb_status launch_int8_rows(const GroupRows& groups, lb_stream stream);

template <class Input, bool Smooth>
LB_DEVICE void unpack_values(const Packed<Input::kBits>& chunk, const Packed<32>& factors, Floats& values) {
  Input{}.unpack(chunk, values);
#pragma unroll
  for (int i = 0; Smooth && i < kChunk; ++i) values[i] *= float_of(factors.word[i]);
}

// A thread's share of x. Whole, aligned chunks wait in registers, packed. The rest, which is the edges of
// most matrices, is read each time it is needed, by a short loop that takes any case.
template <class Input, bool Smooth, int Chunks>
class Held {
 public:
  LB_DEVICE Held(const Problem& problem, const GroupPlace& place, uint32_t tile, uint32_t member)
      : problem_(problem), share_(problem.tiling.share<Input::kBits>(problem.x, place, tile, member)) {
    const uint8_t* x = problem.x.at<Input::kBits>(share_.row, share_.col);
    const bool aligned = is_aligned(x, problem.x_step, 16) &&
                         (problem.q.data == nullptr || is_aligned(q(), problem.q_step, 8)) &&
                         (!Smooth || is_aligned(smooth(), problem.smooth_step, 16));
    held_ = aligned ? problem.tiling.whole_chunks<Chunks>(share_) : 0;
    ragged_ = !aligned || (share_.head | share_.cols_left) % kChunk != 0;
#pragma unroll
    for (int i = 0; i < Chunks; ++i, x += problem.x_step) {
      chunks_[i] = holds(i) ? detail::load_vectors<Input::kBits>(x) : Packed<Input::kBits>{};
    }
  }

  LB_DEVICE uint32_t amax_bits() const {
    uint32_t amax = 0;
    const auto take = [&](const ChunkPlace& /*piece*/, const Floats& values) {
      amax = greater(amax, largest_magnitude(values, problem_.scaler.skips_nan()));
    };
    if (ragged_) reread(~held_, take);
    if constexpr (Input::kBits == 16 && !Smooth) {
      const uint32_t packed = largest_magnitude<Input>(chunks_, false);
      if (packed <= kInfBits || !problem_.scaler.skips_nan()) return greater(amax, packed);
      reread(held_, take);
    } else {
      for_each_held([&](int /*chunk*/, const Floats& values) { take({}, values); });
    }
    return amax;
  }

  LB_DEVICE void store_codes(const GroupScale& scale) const {
    if (scale.ordinary()) {
      uint8_t* const first = q();
      for_each_held([&](int chunk, const Floats& values) {
        detail::store_vectors(first + chunk * problem_.q_step, problem_.scaler.quantize(values, scale));
      });
      if (!ragged_) return;
    }
    reread(scale.ordinary() ? ~held_ : ~0U, [&](const ChunkPlace& piece, const Floats& values) {
      store_chunk(problem_.q, piece, problem_.scaler.quantize(values, scale));
    });
  }

 private:
  LB_DEVICE static bool is_aligned(const uint8_t* first, int64_t step, uint32_t bytes) {
    return (detail::misalignment(first, bytes) | (static_cast<uint32_t>(step) & (bytes - 1))) == 0;
  }

  LB_DEVICE bool holds(int chunk) const { return (held_ >> chunk & 1) != 0; }
  LB_DEVICE uint8_t* q() const { return problem_.q.at<8>(share_.row, share_.col); }
  LB_DEVICE const uint8_t* smooth() const { return Smooth ? problem_.smooth.at<32>(0, share_.col) : nullptr; }

  template <class Visit>
  LB_DEVICE void for_each_held(const Visit& visit) const {
    const uint8_t* factors = smooth();
#pragma unroll
    for (int i = 0; i < Chunks; ++i, factors += Smooth ? problem_.smooth_step : 0) {
      if (!holds(i)) continue;
      Floats values;
      unpack_values<Input, Smooth>(chunks_[i], Smooth ? detail::load_vectors<32>(factors) : Packed<32>{},
                                   values);
      visit(i, values);
    }
  }

  // Bit i of `chunks` asks for chunk i.
  template <class Visit>
  LB_DEVICE void reread(uint32_t chunks, const Visit& visit) const {
#pragma unroll 1
    for (chunks &= (1U << Chunks) - 1; chunks != 0; chunks &= chunks - 1) {
      const int lowest = static_cast<int>(__popc(~chunks & (chunks - 1)));
      const ChunkPlace piece = problem_.tiling.piece(share_, lowest);
      if (piece.count == 0) break;
      Floats values;
      unpack_values<Input, Smooth>(load_chunk<Input::kBits>(problem_.x, piece),
                                   Smooth ? load_chunk<32>(problem_.smooth, piece) : Packed<32>{}, values);
      visit(piece, values);
    }
  }

  const Problem& problem_;
  Share share_;
  uint32_t held_;  // Bit i stands for chunks_[i], which is zero otherwise.
  bool ragged_;    // Whether some of the share may not be held.
  Packed<Input::kBits> chunks_[Chunks];
};

}  // namespace lb::ops::dynamic_quantize
