// One row of a softmax, in the three passes of row_passes.h.
#pragma once

#include "kernels/softmax/softmax_math.h"
#include "lastbit/device/philox.h"

namespace lb::ops::softmax {

struct Problem {
  row_passes::RowGrid grid;
  WideInput x;
  WideOutput y;
  OutputRows lse;
  InputRows mask;
  const std::int32_t* lengths;

  bool banded;  // Whether the lengths or the next three hide anything.
  bool from_bottom_right;
  int64_t reach_left;  // Visible columns on each side of the diagonal, at most rows + cols.
  int64_t reach_right;

  float scale;
  float c;       // scale * log2(e)
  float lowest;  // kLowestExponent / c
  float empty_value;

  bool drops;
  bool uses_flash2;
  PhiloxDropout philox;
  Flash2Dropout flash2;
  float kept_factor;
  float dropped_factor;
};

// Index can hold a column, and Line can hold 4 times the lines and columns.
template <class Index, lb_math Math, class Line = int64_t>
class Row {
 public:
  static constexpr int kChunks = 4;
  using Place = TilePlace<kChunks, Index>;

  struct Tile {
    Place place;
    bool whole;  // The common case, which gets code without tests: the whole span is visible.
    TileBits inside;
    TileBits visible;
    TileBits kept;  // Unless draws_late().
    Floats values[1][kChunks];
  };

  LB_DEVICE Row(const Problem& problem, int64_t line)
      : problem_(problem), line_(line), last_(static_cast<Index>(problem.grid.cols)) {
    if (!problem.banded) return;
    const auto cols = static_cast<Line>(problem.grid.cols);
    const Line length =
        problem.lengths == nullptr ? cols : lesser(greater<Line>(problem.lengths[batch()], 0), cols);
    const Line diagonal = row() + (problem.from_bottom_right ? length - rows() : 0);
    const auto within_length = [&](Line col) {
      return static_cast<Index>(lesser(greater<Line>(col, 0), length));
    };
    first_ = within_length(diagonal - static_cast<Line>(problem.reach_left));
    last_ = within_length(diagonal + static_cast<Line>(problem.reach_right) + 1);
  }

  LB_HOST_DEVICE static bool reduces(const Problem& /*problem*/) { return true; }

  LB_DEVICE int lead() const { return problem_.x.lead(line_); }

  LB_DEVICE Index first_visible() const { return first_; }
  LB_DEVICE Index visible_end() const { return last_; }

  // All of a tile but its values.
  LB_DEVICE Tile survey(Place place, bool exists) const {
    const bool whole = exists && place.span_is_between(first_, last_) && problem_.mask.data == nullptr;
    Tile tile{place, whole, Place::kAll, Place::kAll, 0};
    if (!whole) {
      tile.inside = exists ? place.between(0, static_cast<Index>(problem_.grid.cols)) : 0;
      tile.visible = problem_.banded && exists ? place.between(first_, last_) : tile.inside;
      if (problem_.mask.data != nullptr) tile.visible &= unmasked(place, tile.visible);
    }
    if (problem_.drops && !draws_late(place)) tile.kept = kept_elements(place, tile.visible);
    return tile;
  }

  LB_DEVICE Tile load(Place place, bool exists) const {
    Tile tile = survey(place, exists);
    const uint8_t* from = problem_.x.at(line_, place.col);
    if (tile.whole) {
      load_tiles<true>(problem_.x.format, {from}, place.stride, Place::kAll, true, tile.values);
    } else if (tile.visible == 0) {
      fill_tile(tile.values[0], Place::kAll, minus_inf());
    } else {
      const bool whole_chunks = problem_.grid.is_inner(line_) || tile.inside == Place::kAll;
      load_tiles<false>(problem_.x.format, {from}, place.stride, tile.visible, whole_chunks, tile.values);
      fill_tile(tile.values[0], ~tile.visible, minus_inf());
    }
    return tile;
  }

  LB_DEVICE void prefetch_ahead(int thread) const {
    const int col = thread * kChunks * kChunk;
    if (col >= first_ && col < last_)
      row_passes::prefetch(problem_.x.at(line_ + problem_.grid.lines_ahead, col));
  }

  LB_DEVICE float peak(const Tile& tile) const {
    float peak = minus_inf();
#pragma unroll
    for (const Floats& chunk : tile.values[0]) {
#pragma unroll
      for (const float value : chunk) peak = max_or_nan(peak, value);
    }
    return peak;
  }

  // Turns a score into its term, and gives what that adds to the sum.
  LB_DEVICE long long exponentiate(float& value, float peak) const {
    // fmaxf also removes the NaNs of a row that is not ordinary.
    const float d = fmaxf(value - peak, problem_.lowest);
    value = Math == LB_MATH_FAST ? fast_term(d, problem_.c) : exact_term(d, problem_.c);
    return static_cast<long long>(value);
  }

  LB_DEVICE long long exponentiate(Floats& values, float peak) const {
    long long sum = 0;
#pragma unroll
    for (float& value : values) sum += exponentiate(value, peak);
    return sum;
  }

  LB_DEVICE long long terms(Tile& tile, float peak) const {
    long long sum = 0;
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      if (bits_of_chunk(tile.visible, chunk) != 0) sum += exponentiate(tile.values[0][chunk], peak);
    }
    return sum;
  }

  LB_DEVICE void finish(const Tile& tile, float peak, float total) const {
    uint8_t* to = problem_.y.at(line_, tile.place.col);
    const bool ordinary = magnitude_bits(peak) < kInfBits;
    if (!ordinary) return finish_special(tile, peak < 0, to);
    const float reciprocal = 1 / total;
    const auto normalise = [&](int chunk, Floats& y) {
#pragma unroll
      for (int i = 0; i < kChunk; ++i) y[i] = tile.values[0][chunk][i] * reciprocal;
    };
    const uint64_t counter = philox_counter(tile.place.col);
    const auto normalise_and_draw = [&](int chunk, Floats& y) {
      normalise(chunk, y);
      drop(counter + chunk * (tile.place.stride / kChunk), y);
    };
    const auto zeros = [](int /*chunk*/, Floats& y) {
#pragma unroll
      for (float& value : y) value = 0;
    };

    const lb_format format = problem_.y.format;
    const int stride = tile.place.stride;
    if (is_aligned(to)) {
      if (tile.whole && !problem_.drops) return store_whole_tile<kChunks>(format, to, stride, normalise);
      if (tile.whole && draws_late(tile.place))
        return store_tile<kChunks>(format, to, stride, tile.inside, normalise_and_draw);
      if (tile.visible == 0 && tile.inside == Place::kAll)
        return store_whole_tile<kChunks>(format, to, stride, zeros);
    }
    store_tile<kChunks>(format, to, stride, tile.inside, [&](int chunk, Floats& y) {
      const uint32_t visible = bits_of_chunk(tile.visible, chunk);
      if (visible == 0) return zeros(chunk, y);
      if (!problem_.drops) return normalise(chunk, y);
      if (draws_late(tile.place)) {
        normalise_and_draw(chunk, y);
      } else {
        normalise(chunk, y);
#pragma unroll
        for (int i = 0; i < kChunk; ++i) y[i] *= factor(has_element(tile.kept, chunk, i));
      }
      if (visible == 0xFF) return;
      // Dropout may have made a hidden element -0.
#pragma unroll
      for (int i = 0; i < kChunk; ++i) y[i] = has_element(visible, 0, i) ? y[i] : 0;
    });
  }

  // Whether one call serves each chunk, and can wait until it is stored. Otherwise the draws are made before
  // the loads, while registers are free: 64-bit indices leave none for later.
  LB_DEVICE bool draws_late(Place place) const {
    return sizeof(Index) == sizeof(int) && !problem_.uses_flash2 && (place.col & (kChunk - 1)) == 0;
  }

  LB_DEVICE uint64_t philox_counter(int64_t col) const {
    return line_ * ((problem_.grid.cols + 7) >> 3) + (col >> 3);
  }

  LB_DEVICE void drop(uint64_t counter, Floats& y) const {
    const KeptChunk kept = problem_.philox.chunk(counter);
#pragma unroll
    for (int i = 0; i < kChunk; ++i) y[i] *= factor(kept[i]);
  }

  // The same for one element.
  LB_DEVICE float dropout_factor(int col) const {
    const KeptChunk kept = problem_.philox.chunk(philox_counter(col));
    const uint32_t* word = kept.draws.word;
    const uint32_t pair =
        (col & 4) == 0 ? ((col & 2) == 0 ? word[0] : word[1]) : ((col & 2) == 0 ? word[2] : word[3]);
    const KeptChunk two{{{pair}}, kept.limit};
    return factor((col & 1) == 0 ? two[0] : two[1]);
  }

  LB_DEVICE void finish_row(float peak, float total) const {
    if (problem_.lse.data == nullptr) return;
    const float lse = magnitude_bits(peak) < kInfBits ? fmaf(problem_.scale, peak, log_of_total(total))
                      : peak < 0                      ? peak
                                                      : float_of(kNanBits);
    detail::write(problem_.grid.for_line(problem_.lse, line_), lse);
  }

 private:
  LB_DEVICE Line batch() const {
    if constexpr (sizeof(Line) == sizeof(int64_t)) return problem_.grid.by_rows.quotient(line_);
    return static_cast<Line>(problem_.grid.by_rows.small_quotient(static_cast<uint32_t>(line_)));
  }
  LB_DEVICE Line rows() const { return static_cast<Line>(problem_.grid.rows); }
  LB_DEVICE Line row() const { return static_cast<Line>(line_) - batch() * rows(); }

  LB_DEVICE TileBits unmasked(Place place, TileBits wanted) const {
    TileBits bits = 0;
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      if (bits_of_chunk(wanted, chunk) == 0) continue;
      const Index col = place.col + chunk * place.stride;
      const int skipped = static_cast<int>(greater<Index>(-col, 0));
      const auto count =
          static_cast<int>(lesser<Index>(static_cast<Index>(problem_.grid.cols) - col, kChunk)) - skipped;
      const Packed<8> bytes = load_chunk<8>(problem_.mask.template at<8>(line_, col + skipped), count);
      bits |= (nonzero_bytes(bytes.word[0]) | nonzero_bytes(bytes.word[1]) << 4)
              << (chunk * kChunk + skipped);
    }
    return bits;
  }

  // Four bits. The addition carries into the top bit of each byte that has a lower one set, and the product
  // gathers the top bits.
  LB_DEVICE static uint32_t nonzero_bytes(uint32_t word) {
    return ((((word & 0x7F7F7F7FU) + 0x7F7F7F7FU) | word) & 0x80808080U) * 0x00204081U >> 28;
  }

  LB_DEVICE void finish_special(const Tile& tile, bool empty, uint8_t* to) const {
#pragma unroll 1
    for (int chunk = 0; chunk < kChunks; ++chunk, to += tile.place.stride << problem_.y.log2_unit()) {
      store_tile<1>(problem_.y.format, to, 0, bits_of_chunk(tile.inside, chunk),
                    [&](int /*only*/, Floats& y) {
#pragma unroll
                      for (int i = 0; i < kChunk; ++i)
                        y[i] = empty                                 ? problem_.empty_value
                               : has_element(tile.visible, chunk, i) ? float_of(kNanBits)
                                                                     : 0;
                    });
    }
  }

  LB_DEVICE float factor(bool kept) const { return kept ? problem_.kept_factor : problem_.dropped_factor; }

  // Bit 3 of the row selects bytes. Unless it is a constant, older HIP headers do that in scratch memory.
  LB_DEVICE KeptChunk flash2_chunk(int64_t col) const {
    const Flash2Dropout flash2 = row_passes::per_lane(problem_.flash2);
    const KeptChunk upper = flash2.chunk(batch(), row() & ~int64_t{8}, col);
    const KeptChunk lower = flash2.chunk(batch(), row() | 8, col);
    KeptChunk kept = upper;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      kept.draws.word[i] = (row() & 8) == 0 ? upper.draws.word[i] : lower.draws.word[i];
    return kept;
  }

  // The 8 columns from `col`, a multiple of 8.
  LB_DEVICE uint32_t kept_bits(int64_t col) const {
    const KeptChunk kept = problem_.uses_flash2
                               ? flash2_chunk(col)
                               : row_passes::per_lane(problem_.philox).chunk(philox_counter(col));
    uint32_t bits = 0;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) bits |= kept[i] ? 1U << i : 0;
    return bits;
  }

  LB_DEVICE TileBits kept_elements(Place place, TileBits visible) const {
    // A chunk that does not start at a multiple of 8 takes its draws from two that do.
    const int skew = static_cast<int>(place.col & (kChunk - 1));
    TileBits kept = 0;
#pragma unroll 1
    for (int half = 0; half < 2 * kChunks; half += skew == 0 ? 2 : 1) {
      const int chunk = half / 2;
      if (bits_of_chunk(visible, chunk) == 0) continue;
      const uint32_t bits = kept_bits(place.col + chunk * place.stride - skew + half % 2 * kChunk);
      kept |= (bits << (half % 2 * kChunk) >> skew & 0xFFU) << (chunk * kChunk);
    }
    return kept;
  }

  const Problem& problem_;
  int64_t line_;
  Index first_ = 0;  // The visible columns, the mask aside, are first_ to last_ - 1.
  Index last_;
};

}  // namespace lb::ops::softmax
