// docs/reference/ops/softmax.md, "Backward". The sum of P * g is taken in fixed point, under its largest
// term.
#include "kernels/softmax/passes.h"
#include "lastbit/kernels/softmax.h"

namespace lb::ops::softmax_backward {

using namespace softmax_passes;

struct Problem {
  Lines shape;
  int bits;
  InputTensor y;
  InputTensor dy;
  OutputRows dx;
  InputRows dp_sum;
  float scale;
  float rescale;

  static constexpr bool kLooksAhead = false;  // It has too little to compute for each byte to gain.
  LB_HOST_DEVICE bool reduces() const { return dp_sum.data == nullptr; }

  LB_DEVICE static void finish_line(int64_t /*line*/, float /*peak*/, float /*total*/) {}

  Ahead ahead(int64_t blocks, bool early) const {
    if (!early) return {};
    const int64_t bytes = row_bytes(shape.cols, bits);
    return {early, {{y, shape.lines, bytes, blocks, 0}, {dy, shape.lines, bytes, blocks, 0}}};
  }

  LB_DEVICE void prefetch(const Span& span) const {
    prefetch_span(y, bits / 8, span);
    prefetch_span(dy, bits / 8, span);
  }
};

// The power of two that the sum counts in: 2^-42 of the peak's binade, and at least the smallest normal f32.
LB_DEVICE uint32_t unit_bits(float peak) {
  return (greater<uint32_t>(bits_of(peak) >> 23, kTermBits) - (kTermBits - 1)) << 23;
}

template <class Fetched>
struct Pair {
  Fetched y;
  Fetched dy;
};

// A slot holds y, and dy or 0 where that passes no gradient, as they are packed.
template <class Codec, Fit Known, int Steps = 64 / Codec::kBits>
class Gradients {
  static constexpr int kBits = Codec::kBits;

 public:
  static constexpr int kSteps = Steps;
  using Run = HeldRun<Steps, kBits, 2, Known>;

  template <class Index>
  LB_DEVICE static Band<Index> band(const Problem& /*problem*/, int64_t /*line*/, Index cols) {
    return {0, cols};
  }

  static int shared_words(const Problem& /*problem*/, int members) { return Run::shared_words(members); }

  LB_DEVICE Gradients(const Problem& problem, const Span& span, const Band<int>& /*band*/,
                      bool /*will_finish*/)
      : problem_(problem), run_(span, problem.dx, kBits / 16, 0, span.cols) {
    if (!problem.reduces() && span.cols > 0)
      given_ = detail::read<float>(problem.shape.for_line(problem.dp_sum, span.row));
  }

  LB_DEVICE float load() {
    const InputTensor y = run_.template from_origin<kBits>(problem_.y);
    const InputTensor dy = run_.template from_origin<kBits>(problem_.dy);
    float peak = 0;
    const auto fetch = [&](const auto& slot) {
      return Pair<decltype(slot.template fetch<kBits>(y))>{slot.template fetch<kBits>(y),
                                                           slot.template fetch<kBits>(dy)};
    };
    const auto hold = [&]<class Slot>(const auto& fetched, const Slot& slot) {
      const Packed<kBits> p = fetched.y.piece().chunk[0];
      const Packed<kBits> passed = where_positive(p, fetched.dy.piece().chunk[0]);
      slot.write(p, 0);
      slot.write(passed, 1);
      for_each<Slot::kWidth>(p, passed,
                             [&](int /*i*/, float p, float g) { peak = max_magnitude(peak, p * g); });
    };
    run_.load((detail::misalignment(y.data, kVectorBytes) | detail::misalignment(dy.data, kVectorBytes)) != 0,
              fetch, hold);
    return peak;
  }

  LB_DEVICE int64_t terms(float peak) {
    if (magnitude_bits(peak) >= kInfBits) return 0;
    const float per_unit = float_of((254U << 23) - unit_bits(peak));
    int64_t sum = 0;
    run_.for_each([&](const auto& slot) {
      for_each(slot, [&](int /*i*/, float p, float g) { sum += static_cast<int64_t>(p * g * per_unit); });
    });
    return sum;
  }

  LB_DEVICE void finish(float peak, float total) {
    const float d = !problem_.reduces()               ? given_
                    : magnitude_bits(peak) < kInfBits ? total * float_of(unit_bits(peak))
                                                      : float_of(kNanBits);
    const auto store = [&](const auto& product) {
      run_.template store<kBits>(problem_.dx, [&](const auto& slot) {
        Floats dx{};
        for_each(slot, [&](int i, float p, float g) { dx[i] = product(p, g - d) * problem_.scale; });
        return Codec{}.pack(dx);
      });
    };
    if (kBits == 16 && d != 0 && magnitude_bits(d) < kInfBits) {
      // Then g - D is never -0, and is finite where P is 0. So adding +0 changes only those products.
      store([](float p, float difference) { return fmaf(p, difference, 0); });
    } else {
      store([](float p, float difference) { return p == 0 ? 0 : p * difference; });
    }
  }

 private:
  // dy where y is positive, and 0 elsewhere. From sm_90 an instruction compares a pair of 16-bit codes.
  LB_DEVICE static Packed<kBits> where_positive(const Packed<kBits>& y, Packed<kBits> dy) {
#if LB_PTX_ARCH >= 900
    if constexpr (kBits == 16) {
#pragma unroll
      for (int i = 0; i < Packed<16>::kWords; ++i) {
        uint32_t positive;
        if constexpr (std::is_same_v<Codec, Bf16>) {
          asm("set.gt.u32.bf16x2 %0, %1, %2;" : "=r"(positive) : "r"(y.word[i]), "r"(0));
        } else {
          asm("set.gt.u32.f16x2 %0, %1, %2;" : "=r"(positive) : "r"(y.word[i]), "r"(0));
        }
        dy.word[i] &= positive;
      }
      return dy;
    }
#endif
    Floats signs;
    Floats values;
    Codec{}.unpack(y, signs);
    Codec{}.unpack(dy, values);
#pragma unroll
    for (int i = 0; i < kChunk; ++i) values[i] = signs[i] > 0 ? values[i] : 0;
    return Codec{}.pack(values);
  }

  // Calls visit(index, P, g).
  template <int Width, class Visit>
  LB_DEVICE void for_each(const Packed<kBits>& y, const Packed<kBits>& passed, const Visit& visit) const {
    Floats p;
    Floats g;
    Codec{}.unpack(y, p);
    Codec{}.unpack(passed, g);
#pragma unroll
    for (int i = 0; i < Width; ++i) visit(i, fabsf(p[i]), g[i] * problem_.rescale);
  }

  template <class Slot, class Visit>
  LB_DEVICE void for_each(const Slot& slot, const Visit& visit) const {
    for_each<Slot::kWidth>(slot.read(0), slot.read(1), visit);
  }

  const Problem& problem_;
  Run run_;
  float given_ = 0;
};

// The bounds leave each thread the fewest registers that nvcc can do with.
template <class Codec, Fit Known, int Steps>
inline constexpr int kThreads = Known == Fit::any    ? (Codec::kBits == 16 ? 640 : 768)
                                : Codec::kBits == 16 ? (Steps == 2 ? 640 : 896)
                                                     : 1024;

template <class Codec, Fit Known, int Steps>
__global__ void __launch_bounds__((kThreads<Codec, Known, Steps>), Codec::kBits == 16 && Steps == 2 ? 2 : 1)
    resident(TeamPlan plan, Problem problem, Ahead ahead) {
  Team team = gather_early(plan, ahead);
  await_earlier_kernels();
  in_team<Gradients<Codec, Known, Steps>>(team, problem, ahead);
}

template <class Codec, Fit Known>
__global__ void __launch_bounds__(SweepPlan::kThreads, Known == Fit::any ? 2 : 3)
    swept(SweepPlan plan, Problem problem) {
  await_earlier_kernels();
  in_sweeps<Gradients<Codec, Known>>(plan, problem);
}

template <class Codec, Fit Known, int Steps = 64 / Codec::kBits>
std::optional<lb_status> launch_resident(const Problem& problem, lb_stream stream) {
  const bool ragged = !is_whole_run(problem.dx, Codec::kBits, problem.shape.cols);
  return launch_teams<resident<Codec, Known, Steps>, Gradients<Codec, Known, Steps>>(
      problem, kThreads<Codec, Known, Steps>, ragged, stream);
}

template <class Codec, Fit Known>
lb_status start(const Problem& problem, void* scratch, lb_stream stream) {
  const int64_t cols = problem.shape.cols;
  std::optional<lb_status> status;
  if (Known == Fit::alike && 64 % cols == 0) {
    // Rows that divide a cache line want more lanes. On an H200, 64 columns of bf16 reach 97% of a copy's
    // speed in two steps, and 80% in four. 48 columns reach 86% and 92%.
    status = launch_resident<Codec, Fit::alike, 2>(problem, stream);
  } else if (problem.reduces() || cols <= 8192) {
    // With nothing to reduce, a long row gains nothing from a cluster.
    status = launch_resident<Codec, Known>(problem, stream);
  }
  return status ? *status
                : launch_long_rows<swept<Codec, Known>, Gradients<Codec, Known>>(problem, scratch, stream);
}

lb_status run(const lb_softmax_backward_args* given, lb_stream stream) {
  ArgumentCheck check("lb_softmax_backward");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  check_shared_arguments(check, *args);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const int64_t lines = args->batch * args->rows;
  const int64_t cols = args->cols;
  const int bits = storage_bits(args->dtype);
  const InputTensor y = check.input("y", args->y, lines, cols, bits);
  const InputTensor dy = check.input("dy", args->dy, lines, cols, bits);
  const OutputRows dx = check.output("dx", args->dx, lines, cols, bits);
  const InputRows dp_sum = args->dp_sum.data == nullptr
                               ? InputRows{}
                               : check.input("dp_sum", args->dp_sum, args->batch, args->rows, 32);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  if (lines == 0 || cols == 0) return LB_OK;

  const Problem problem{
      .shape = Lines(*args),
      .bits = bits,
      .y = y,
      .dy = dy,
      .dx = dx,
      .dp_sum = dp_sum,
      .scale = args->scale == 0 ? 1 : args->scale,
      .rescale = 1 / (1 - args->dropout),
  };
  const auto is_alike = [&](const InputRows& input) { return lies_alike(input, bits, dx, bits); };
  return with_wide_codec(args->dtype, [&]<class Codec>(Codec) {
    return is_alike(problem.y) && is_alike(problem.dy)
               ? start<Codec, Fit::alike>(problem, args->scratch, stream)
               : start<Codec, Fit::any>(problem, args->scratch, stream);
  });
}

}  // namespace lb::ops::softmax_backward

lb_status lb_softmax_backward(const lb_softmax_backward_args* args, lb_stream stream) {
  return lb::ops::softmax_backward::run(args, stream);
}

size_t lb_softmax_backward_scratch_bytes(const lb_softmax_backward_args* args) {
  const auto read = lb::ArgumentCheck("lb_softmax_backward_scratch_bytes").read(args);
  return read ? lb::softmax_passes::scratch_bytes(read->batch, read->rows, read->cols) : 0;
}
