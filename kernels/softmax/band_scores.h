// Scores as attention makes them: aligned rows of whole chunks in one 16-bit format, with a band or dropout
// by `philox`, and no mask. This gives the bits of scores.h with no single elements and no shared memory. On
// an H200, causal bf16 at 8x2048x2048 reaches 85% of a copy's speed here, and 73% there.
#pragma once

#include "kernels/softmax/softmax_problem.h"

namespace lb::ops::softmax {

// The band is widened to whole sectors. At step 0 the members take its last chunks, and then the others from
// its start. So only steps 0 and 1 meet an edge. That needs two members, or a row of one chunk.
template <class Codec>
class BandScores {
  static constexpr int kSector = kSectorBytes / 2;
  static constexpr int kPairs = Packed<16>::kWords;

 public:
  static constexpr int kSteps = 8;

  template <class Index>
  LB_DEVICE static Band<int> band(const Problem& problem, int64_t line, int cols) {
    return problem.banded ? problem.band<int>(line, cols) : Band<int>{0, cols};
  }

  static int shared_words(const Problem& /*problem*/, int /*members*/) { return 0; }

  LB_DEVICE BandScores(const Problem& problem, const Span& span, const Band<int>& band, bool /*will_finish*/)
      : problem_(problem),
        span_(span),
        band_(band),
        own_((span.block * span.members + span.member) * kChunk),
        stride_(span.members * kChunk << span.log2_blocks),
        reach_(end() - start() - own_) {}

  // The draws are made while the loads are in flight, and registers are free.
  LB_DEVICE float load() {
    const uint8_t* x = computed_once(problem_.x.at<16>(span_.row, 0));
    Packed<16> codes[kSteps];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (has(step)) codes[step] = detail::load_vectors<16>(x + bytes_to(step));
    }
    look_ahead();
    if (problem_.dropout.drops) draw();
    RunningPeak<Codec> peak;
    for_each_step([&](int step) {
      hide(step, codes[step], RunningPeak<Codec>::kMinusInfPair);
      Codec{}.unpack(codes[step], held_[step]);
      peak.template add<kChunk>(codes[step], held_[step]);
    });
    return peak.value();
  }

  LB_DEVICE int64_t terms(float peak) {
    int64_t sum = 0;
    problem_.with_term(peak, [&](const auto& term) {
      for_each_step([&](int step) {
#pragma unroll
        for (float& value : held_[step]) {
          value = term(value);
          sum += static_cast<int64_t>(value);
        }
      });
    });
    return sum;
  }

  LB_DEVICE void finish(float peak, float total) {
    const float factor = problem_.factor(peak, total);
    const uint32_t hidden = problem_.hidden_pair(peak);
    uint8_t* y = computed_once(problem_.y.at<16>(span_.row, 0));
    const auto store = [&](const auto& encode) {
      for_each_step([&](int step) {
#pragma unroll
        for (float& value : held_[step]) value *= factor;
        Packed<16> codes = encode(step);
        hide(step, codes, hidden);
        detail::store_vectors(y + bytes_to(step), codes);
      });
    };
    if (problem_.dropout.drops && is_ordinary(peak)) {
      store([&](int step) { return after_dropout(step); });
    } else {
      store([&](int step) { return Codec{}.pack(held_[step]); });
    }
    const auto fill = [&](uint32_t from, uint32_t to) {
#pragma unroll 1
      for (uint32_t at = from + own_; at < to; at += stride_)
        detail::store_vectors<16>(y + uint64_t{at} * 2, {{hidden, hidden, hidden, hidden}});
    };
    fill(0, start());
    fill(end(), span_.cols);
  }

 private:
  LB_DEVICE int start() const { return band_.first & -kSector; }
  LB_DEVICE int end() const { return lesser((band_.last + kSector - 1) & -kSector, span_.cols); }

  LB_DEVICE int col(int step) const {
    return own_ + (step == 0 ? end() - stride_ : start() + (step - 1) * stride_);
  }
  LB_DEVICE bool has(int step) const { return step == 0 ? col(0) >= start() : step * stride_ < reach_; }
  LB_DEVICE uint64_t bytes_to(int step) const {
    const auto wide = [](int cols) { return uint64_t{static_cast<uint32_t>(cols)}; };
    return step == 0 ? 2 * wide(col(0)) : 2 * wide(col(1)) + wide(stride_) * (2 * step - 2);
  }

  template <class Visit>
  LB_DEVICE void for_each_step(const Visit& visit) const {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (!has(step)) break;
      visit(step);
    }
  }

  // Asks the cache for the band of a later row.
  LB_DEVICE void look_ahead() const {
    const int line = static_cast<int>(span_.row) + problem_.lines_ahead;
    if (problem_.lines_ahead == 0 || own_ != 0 || line >= static_cast<int>(problem_.shape.lines)) return;
    const Band<int> later = problem_.band<int>(line, span_.cols);
    prefetch_run(problem_.x.at<16>(line, later.first), 2 * (later.last - later.first));
  }

  LB_DEVICE void draw() {
    const PhiloxDropout& philox = problem_.dropout.philox;
    const uint64_t first_chunk = span_.row * (problem_.shape.cols >> 3);
    for_each_step([&](int step) {
      const PhiloxWords draws = philox.chunk(first_chunk + static_cast<uint32_t>(col(step)) / kChunk).draws;
#pragma unroll
      for (int i = 0; i < kPairs; ++i)
        dropped_[step / 4] += halves_above(draws.word[i], philox.threshold) << (step % 4 * kPairs + i);
    });
  }

  // A dropped code is cleared, or gets its sign bit.
  LB_DEVICE Packed<16> after_dropout(int step) {
    const Dropout& dropout = problem_.dropout;
#pragma unroll
    for (float& value : held_[step]) value *= dropout.kept_factor;
    Packed<16> codes = Codec{}.pack(held_[step]);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const uint32_t ones = dropped_[step / 4] >> (step % 4 * kPairs + i) & 0x10001;
      codes.word[i] = blend(ones * dropout.changed_bits, dropout.changed_to, codes.word[i]);
    }
    return codes;
  }

  // Gives what lies outside the band the code that `pair` holds twice.
  LB_DEVICE void hide(int step, Packed<16>& codes, uint32_t pair) const {
    const auto before = [&](int edge, int i) {
      return low_bits(greater(16 * (edge - col(step)) - 32 * i, 0));
    };
    if (step == 0) {
#pragma unroll
      for (int i = 0; i < kPairs; ++i) codes.word[i] = blend(before(band_.last, i), codes.word[i], pair);
    }
    if (step <= 1 && col(step) < band_.first) {
#pragma unroll
      for (int i = 0; i < kPairs; ++i) codes.word[i] = blend(before(band_.first, i), pair, codes.word[i]);
    }
  }

  LB_DEVICE static uint32_t blend(uint32_t mask, uint32_t if_set, uint32_t if_clear) {
    return (if_set & mask) | (if_clear & ~mask);
  }

  const Problem& problem_;
  Span span_;
  Band<int> band_;
  int own_;                            // The member's column in a step,
  int stride_;                         // and the columns of one.
  int reach_;                          // From its column at step 1 to the end.
  Floats held_[kSteps];                // Scores, and then their terms.
  uint32_t dropped_[kSteps / 4] = {};  // A bit for each column: the even ones in the low half.
};

}  // namespace lb::ops::softmax
