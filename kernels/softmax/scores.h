// A member's share of a row of scores, in the three passes of passes.h.
#pragma once

#include "kernels/softmax/column_bits.h"
#include "kernels/softmax/softmax_problem.h"

namespace lb::ops::softmax {

// A slot holds scores, and then their terms. Plain rows have no band, no mask and no dropout.
template <int Steps, Fit Known, bool Plain>
class Scores {
 public:
  static constexpr int kSteps = Steps;
  using Run = HeldRun<Steps, 32, 1, Known>;

  template <class Index>
  LB_DEVICE static Band<Index> band(const Problem& problem, int64_t line, Index cols) {
    if (Plain || !problem.banded) return {0, cols};
    return problem.fits_int ? problem.band<int>(line, cols) : problem.band<int64_t>(line, cols);
  }

  // Of dynamic shared memory, for each member of a team of this size.
  static int shared_words(const Problem& problem, int members) {
    const int sets = problem.dropout.drops ? 2 : problem.mask.data != nullptr ? 1 : 0;
    return Run::shared_words(members) + sets * ColumnBits<Run>::kWords;
  }

  // Bits come before the loads, while registers are free.
  LB_DEVICE Scores(const Problem& problem, const Span& span, const Band<int>& band, bool will_finish)
      : problem_(problem), band_(band), run_(span, problem.y, problem.log2_unit, band.first, band.last) {
    if (!Plain && (masked() || (will_finish && problem.dropout.drops))) find_bits(will_finish);
  }

  LB_DEVICE float load() {
    float peak = 0;
    on_codec(problem_.dtype, [&](auto codec) { peak = load(codec); });
    if (!masked()) return peak;
    peak = minus_inf();
    update_by(visible(), [&](float& value, bool is_visible) {
      value = is_visible ? value : minus_inf();
      peak = max_or_nan(peak, value);
    });
    return peak;
  }

  LB_DEVICE int64_t terms(float peak) {
    int64_t sum = 0;
    problem_.with_term(peak, [&](const auto& term) {
      run_.for_each([&](const auto& slot) {
        update(slot, [&](float& value, int /*i*/) {
          value = term(value);
          sum += static_cast<int64_t>(value);
        });
      });
    });
    return sum;
  }

  LB_DEVICE void finish(float peak, float total) {
    float factor = problem_.factor(peak, total);
    if constexpr (!Plain) {
      const bool ordinary = is_ordinary(peak);
      const bool empty = peak == minus_inf();
      if (problem_.banded) fill_hidden(problem_.hidden_pair(peak));
      // Bits choose what is dropped in an ordinary row, and what is masked, and so +0, in a poisoned one.
      if (ordinary ? problem_.dropout.drops : masked() && !empty) {
        const float if_clear = ordinary ? factor * problem_.dropout.dropped_factor : 0;
        update_by({run_, ordinary ? kKept : kVisible}, [=](float& value, bool is_set) {
          value *= float_of(either(is_set, bits_of(factor), bits_of(if_clear)));
        });
        factor = ordinary ? problem_.dropout.kept_factor : 1;
      }
    }
    on_codec(problem_.to, [&]<class Codec>(Codec codec) {
      run_.template store<Codec::kBits>(problem_.y, [&](const auto& slot) {
        Floats values;
        F32{}.unpack(slot.read(), values);
#pragma unroll
        for (float& value : values) value *= factor;
        return codec.pack(values);
      });
    });
  }

 private:
  enum Bits { kVisible, kKept };

  template <class Visit>
  LB_DEVICE static void on_codec(lb_format format, const Visit& visit) {
    format == LB_BF16 ? visit(Bf16{}) : format == LB_F16 ? visit(F16{}) : visit(F32{});
  }

  // Calls change(value, index) for each element.
  template <class Slot, class Change>
  LB_DEVICE static void update(const Slot& slot, const Change& change) {
    Floats values;
    F32{}.unpack(slot.read(), values);
#pragma unroll
    for (int i = 0; i < Slot::kWidth; ++i) change(values[i], i);
    slot.write(F32{}.pack(values));
  }

  // Calls change(value, its bit) for all that the member holds.
  template <class Change>
  LB_DEVICE void update_by(const ColumnBits<Run>& bits, const Change& change) {
    run_.for_each([&](const auto& slot) {
      const uint32_t own = bits.of(slot);
      update(slot, [&](float& value, int i) { change(value, (own >> i & 1) != 0); });
    });
  }

  LB_DEVICE bool masked() const { return !Plain && problem_.mask.data != nullptr; }
  LB_DEVICE ColumnBits<Run> visible() const { return {run_, kVisible}; }

  LB_DEVICE void find_bits(bool will_finish) const {
    const Span& span = run_.span();
    const Dropout& dropout = problem_.dropout;
    run_.prefetch(problem_.x, problem_.dtype == LB_F32 ? 4 : 2);
    if (span.follows_another) span.sync();
    if (masked()) {
      visible().find([&](int col) {
        return nonzero_bytes(
            load_piece<8, 32>(problem_.mask, {span.row, span.col + col, lesser(span.cols - col, 32)}));
      });
    }
    // What is masked counts as kept, which leaves it +0.
    const auto draw = [&](const auto& bits_from) {
      ColumnBits<Run>(run_, kKept).find([&](int col) {
        return bits_from(col) | (masked() ? ~visible().word(col) : 0);
      });
    };
    if (will_finish && dropout.drops) {
      if (dropout.uses_flash2) {
        const int64_t batch = problem_.shape.batch(span.row);
        const int64_t row = problem_.shape.row(span.row);
        draw([&](int col) { return kept_bits(dropout.flash2, batch, row, (span.col + col) & -32); });
      } else {
        const uint64_t chunk = span.row * ((problem_.shape.cols + 7) >> 3) + (span.col >> 3);
        draw([&](int col) { return kept_bits(dropout.philox, chunk + static_cast<uint32_t>(col) / kChunk); });
      }
    }
    span.sync();
  }

  template <class Codec>
  LB_DEVICE float load(Codec codec) {
    constexpr int kBits = Codec::kBits;
    const InputTensor x = run_.template from_origin<kBits>(problem_.x);
    RunningPeak<Codec> peak;
    run_.load(
        detail::misalignment(x.data, kVectorBytes) != 0,
        [&](const auto& slot) { return slot.template fetch<kBits>(x); },
        [&]<class Slot>(const auto& fetched, const Slot& slot) {
          const Packed<kBits> codes = fetched.piece().chunk[0];
          Floats scores;
          codec.unpack(codes, scores);
          peak.template add<Slot::kWidth>(codes, scores);
          slot.write(F32{}.pack(scores));
        });
    return peak.value();
  }

  LB_DEVICE void fill_hidden(uint32_t pair) const {
    const Span& span = run_.span();
    const int halves = problem_.log2_unit;
    uint8_t* y = computed_once(problem_.y.at<16>(span.row, span.col * halves));
    fill_run(span, y, 0, band_.first * halves, pair);
    fill_run(span, y, band_.last * halves, span.cols * halves, pair);
  }

  const Problem& problem_;
  Band<int> band_;
  Run run_;
};

}  // namespace lb::ops::softmax
