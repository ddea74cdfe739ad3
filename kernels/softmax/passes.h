// Softmax and its gradient take three passes over a row: find its peak, add up integer terms that depend on
// the peak, and write results that depend on both. Neither a maximum nor an integer sum depends on its order,
// so every way of sharing a row among threads gives the same bits.
//
// Each is a class Held, a member's part of a span. Its passes are load(), which gives the member's peak,
// terms(peak), which gives its sum, and finish(peak, total). A team holds a row that it can, and reads it
// once.
#pragma once

#include "kernels/rows/held_run.h"
#include "kernels/softmax/lines.h"

namespace lb::softmax_passes {

// Terms are at most 2^43, so an int64_t holds the sum of any row that a team can.
inline constexpr int kTermBits = 43;

// Longer rows need more.
struct LongSum {
  int64_t high;  // The sum is high * 2^32 + low.
  int64_t low;

  LB_DEVICE static LongSum of(int64_t sum) { return {sum >> 32, sum & 0xFFFFFFFF}; }
  LB_DEVICE LongSum operator+(const LongSum& other) const { return {high + other.high, low + other.low}; }

  // Rounded once. Where the sum needs more than 63 bits, all that matters of its low word is whether it is 0.
  LB_DEVICE float rounded() const {
    const int64_t upper = high + (low >> 32);
    const int64_t lower = low & 0xFFFFFFFF;
    if (upper >= -(1 << 30) && upper < 1 << 30) return static_cast<float>(upper * (1LL << 32) + lower);
    return static_cast<float>(upper | (lower != 0 ? 1 : 0)) * 0x1p32F;
  }
};

// The columns that a pass must read are `first` to `last` - 1.
template <class Index>
struct Band {
  Index first;
  Index last;

  // Counted from its first column.
  LB_DEVICE Band<int> within(int64_t col, int cols) const {
    const auto clamp = [&](int64_t at) { return at <= 0 ? 0 : at < cols ? static_cast<int>(at) : cols; };
    return {clamp(first - col), clamp(last - col)};
  }
};

LB_DEVICE void prefetch_span(const InputRows& tensor, int unit, const Span& span) {
  prefetch_run(tensor.data + span.row * tensor.pitch + span.col * unit, span.cols * unit);
}

// A small call is a matter of latency. It asks the cache for its inputs while the kernel before it is still
// running, and lets the next kernel do so. Any other may look ahead, once its own loads are back.
struct Ahead {
  bool early;
  Lookahead of[2];

  LB_DEVICE void ask() const {
    if (threadIdx.x != 0) return;
    for (const Lookahead& lookahead : of) lookahead.ask();
  }
};

// What needs no global memory, and so need not wait for earlier kernels.
LB_DEVICE Team gather_early(const TeamPlan& plan, const Ahead& ahead) {
  if (ahead.early) ahead.ask();
  return Team(plan);
}

template <class Held, class Problem>
LB_DEVICE void in_team(Team& team, const Problem& problem, const Ahead& ahead) {
  if (ahead.early) admit_next_kernel();
  const Span span = team.span(static_cast<int>(problem.shape.cols));
  Held held(problem, span, Held::template band<int>(problem, span.row, span.cols), true);
  float peak = held.load();
  float total = 0;
  if (problem.reduces()) {
    peak = team.reduce<MaxOrNan>(peak);
    if (Problem::kLooksAhead && !ahead.early) ahead.ask();
    total = static_cast<float>(team.reduce<Sum<int64_t>>(held.terms(peak)));
  }
  if (team.member() == 0 && team.has_row()) problem.finish_line(team.row(), peak, total);
  held.finish(peak, total);
}

// An AMD GPU keeps a kernel's arguments, and all that a loop computes from them, in about 100 scalar
// registers. It reads a copy in shared memory where it needs it.
template <class Argument>
LB_DEVICE const Argument& outside_registers(const Argument& argument) {
#if defined(__HIP_DEVICE_COMPILE__)
  __shared__ uint64_t copy[sizeof(Argument) / 8];
  if (threadIdx.x == 0) __builtin_memcpy(copy, &argument, sizeof argument);
  __syncthreads();
  return *reinterpret_cast<const Argument*>(copy);
#else
  return argument;  // NOLINT(bugprone-return-const-ref-from-parameter): it outlives the kernel.
#endif
}

template <class Held, class Problem>
LB_DEVICE void in_sweeps(const SweepPlan& plan, const Problem& given) {
  const Problem& problem = outside_registers(given);
  Sweep sweep(outside_registers(plan));
  const auto band = Held::template band<int64_t>(problem, sweep.row(), problem.shape.cols);
  float peak = MaxOrNan::none();
  LongSum sum{};
  // One loop for all passes, so that the long code of the loads stands once.
#pragma unroll 1
  for (int pass = problem.reduces() ? 0 : 2; pass < 3; ++pass) {
    if (!sweep.is_done()) {
      sweep.for_each_tile([&](int64_t col) {
        Span span = sweep.span(col, problem.shape.cols);
#if defined(__HIP_DEVICE_COMPILE__)
        asm volatile("" : "+v"(span.member), "+v"(span.row) : : "memory");  // Keeps them in the loop.
#endif
        const Band<int> own_band = band.within(col, span.cols);
        if (pass < 2 && own_band.first == own_band.last) return;
        const Span next = sweep.span(sweep.after(col), problem.shape.cols);
        if (span.member == 0 && next.col >= band.first && next.col < band.last) problem.prefetch(next);
        Held held(problem, span, own_band, pass == 2);
        const float own = held.load();
        if (pass == 0) peak = max_or_nan(peak, own);
        const int64_t terms = pass > 0 ? held.terms(peak) : 0;
        if (pass == 1) sum = sum + LongSum::of(terms);
        if (pass == 2) held.finish(peak, sum.rounded());
      });
    }
    if (pass == 0 ? !sweep.join<MaxOrNan>(peak) : pass == 1 && !sweep.join<Sum<LongSum>>(sum)) return;
  }
  if (sweep.leads_row()) problem.finish_line(sweep.row(), peak, sum.rounded());
}

inline bool is_small(const Lines& shape) { return shape.lines * shape.cols <= Tuning::kSmallSoftmax; }

// Gives nothing if the rows are too long. `ragged` says that runs may have single elements.
template <auto Kernel, class Held, class Problem>
std::optional<lb_status> launch_teams(const Problem& problem, int most_threads, bool ragged,
                                      lb_stream stream) {
  constexpr int kSteps = Held::kSteps;
  const int64_t chunks = greater<int64_t>(problem.shape.cols / kChunk, 1);
  // On an H200, bf16 at 1024x32768 reaches 84% of a copy's speed in 4 blocks of 128 threads, and 76% in 2 of
  // 256. Lanes go in pairs, which store whole sectors.
  const TeamLimits limits{.width = kChunk,
                          .steps = kSteps,
                          .threads = most_threads,
                          .good_threads = kSteps == 8 && chunks <= 8 * 128 * kSteps ? 128 : 256,
                          .least_lanes = chunks > (ragged ? 1 : 2) ? 2 : 1};
  return with_team<Kernel>(problem.shape.lines, chunks * kChunk, limits, stream, [&](const TeamPlan& plan) {
    LaunchShape shape = plan.shape();
    shape.shared_bytes = 4 * plan.threads * Held::shared_words(problem, plan.size);
    const bool early = is_small(problem.shape) && admits_next_kernel(shape);
    return launch<Kernel>(shape, stream, plan, problem, problem.ahead(shape.blocks, early));
  });
}

template <auto Kernel, class Held, class Problem>
lb_status launch_long_rows(const Problem& problem, void* scratch, lb_stream stream) {
  constexpr int kThreads = SweepPlan::kThreads;
  return launch_sweeps<Kernel>(problem.shape.lines, problem.shape.cols, kThreads * Held::kSteps * kChunk,
                               4 * kThreads * Held::shared_words(problem, kThreads),
                               problem.reduces() ? 2 : 0, scratch, stream, problem);
}

}  // namespace lb::softmax_passes
