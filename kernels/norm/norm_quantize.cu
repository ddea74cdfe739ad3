// docs/reference/ops/fused.md. One body serves a row that a team holds, and one that is swept for each
// reduction.
#include "kernels/norm/norm_share.h"
#include "kernels/rows/sweep.h"
#include "lastbit/device/approximate.h"

#ifndef WHOLEONLY
#define WHOLEONLY false
#endif
#ifndef NT
#define NT 896
#endif

namespace lb::ops::norm_quantize {

// A row is its threads' shares. map(change) gives the row after change(share), reduce() is as in Sweep, and
// finish(visit) visits each share for the last time.
template <class Held>
struct HeldRow {
  Team& team;
  Held share;

  LB_DEVICE int64_t index() const { return team.row(); }
  LB_DEVICE bool leads() const { return team.member() == 0 && team.has_row(); }

  template <class Change>
  LB_DEVICE auto map(const Change& change) const {
    return HeldRow<decltype(change(share))>{team, change(share)};
  }

  template <class Op, class OfShare>
  LB_DEVICE bool reduce(typename Op::Value& result, const OfShare& of_share) const {
    result = team.reduce<Op>(of_share(share));
    return true;
  }

  template <class Visit>
  LB_DEVICE void finish(const Visit& visit) const {
    visit(share);
  }
};

template <class Load>
struct SweptRow {
  Sweep& sweep;
  Load load;  // Takes a tile's first column, and whether this is its last use.

  LB_DEVICE int64_t index() const { return sweep.row(); }
  LB_DEVICE bool leads() const { return sweep.leads_row(); }

  template <class Change>
  LB_DEVICE auto map(const Change& change) const {
    const auto changed = [load = load, change](int64_t start, bool last) {
      return change(load(start, last));
    };
    return SweptRow<decltype(changed)>{sweep, changed};
  }

  template <class Op, class OfShare>
  LB_DEVICE bool reduce(typename Op::Value& result, const OfShare& of_share) const {
    return sweep.reduce<Op>(result, [&](int64_t start) { return of_share(load(start, false)); });
  }

  template <class Visit>
  LB_DEVICE void finish(const Visit& visit) const {
    sweep.for_each_tile([&](int64_t start) { visit(load(start, true)); });
  }
};

// The mean of the row's values, or of their squares. An exact one rounds each chunk's sum to an integer in a
// unit that the largest of them sets, so that neither the team nor the GPU can change it.
template <bool Squares, class Row>
LB_DEVICE bool find_mean(const Problem& problem, const Row& row, float& mean) {
  const auto reduce_chunks = [&]<class Op>(Op, typename Op::Value& result, const auto& term_of) {
    return row.template reduce<Op>(result, [&](const auto& share) {
      typename Op::Value own = Op::none();
#pragma unroll
      for (const Floats& chunk : share.values) {
        float sum = 0;
#pragma unroll
        for (const float value : chunk) sum = Squares ? fmaf(value, value, sum) : sum + value;
        own = Op::join(own, term_of(sum));
      }
      return own;
    });
  };
  if (problem.fast) {
    if (!reduce_chunks(Sum<float>{}, mean, [](float sum) { return sum; })) return false;
    mean *= problem.inverse_count;
    return true;
  }
  uint32_t largest;
  if (!reduce_chunks(UnsignedMax{}, largest, [](float sum) { return magnitude_bits(sum); })) return false;
  const bool finite = largest < kInfBits;
  const uint32_t unit = (greater(largest >> 23, 127U - 96) - 30) << 23;
  const float per_unit = float_of(2 * bits_of(1) - unit);
  int64_t units;
  const auto units_of = [&](float sum) {
    return int64_t{static_cast<int>(rintf(finite ? sum * per_unit : 0))};
  };
  if (!reduce_chunks(Sum<int64_t>{}, units, units_of)) return false;
  mean = (finite ? static_cast<float>(units) * float_of(unit) : float_of(largest)) / problem.count;
  return true;
}

template <class Row>
LB_DEVICE void normalize_and_quantize(const Problem& problem, const Row& row) {
  float mean = 0;
  if (problem.centers && !find_mean<false>(problem, row, mean)) return;
  const auto centered = row.map([&](auto share) {
    if (problem.centers) share.subtract(mean);
    return share;
  });

  float variance;
  if (!find_mean<true>(problem, centered, variance)) return;
  const float factor =
      problem.fast ? approximate_rsqrt(variance + problem.eps) : 1 / sqrtf(variance + problem.eps);
  const auto normalized = centered.map([&](auto share) { return share.normalized(factor); });

  GroupScale scale{};
  if (problem.scale_per_row) {
    const DynamicQuantizer& quantizer = problem.quantizer.dynamic;
    uint32_t amax;
    const auto amax_of = [&](const auto& share) { return share.amax(quantizer.skips_nan()); };
    if (!normalized.template reduce<UnsignedMax>(amax, amax_of)) return;
    scale = quantizer.scale(amax, row.index(), 0, row.leads());
  }
  normalized.finish([&](const auto& share) { share.store(scale); });
}

template <int Bits, bool Whole>
__global__ void __launch_bounds__(NT, 1) held(TeamPlan plan, Problem problem) {
  await_earlier_kernels();
  Team team(plan);
  const int cols = team.has_row() ? static_cast<int>(problem.cols) : 0;
  Share<Bits, Whole> share(problem, team.row(), 0, cols, team.member(), true);
  problem.lookahead.ask();
  normalize_and_quantize(problem, HeldRow<Share<Bits, Whole>>{team, share});
  if (problem.quantizer.scheme == LB_SCHEME_MX) problem.quantizer.mx.zero_padding();
}

template <int Bits>
__global__ void __launch_bounds__(SweepPlan::kThreads, 3) swept(SweepPlan plan, Problem problem) {
  await_earlier_kernels();
  if (problem.quantizer.scheme == LB_SCHEME_MX && plan.launch == 0) problem.quantizer.mx.zero_padding();
  Sweep sweep(plan);
  const auto load = [&](int64_t start, bool last) {
    const auto cols = static_cast<int>(lesser<int64_t>(problem.cols - start, plan.tile_cols));
    return Share<Bits, false>(problem, sweep.row(), start, cols, static_cast<int>(threadIdx.x), last);
  };
  normalize_and_quantize(problem, SweptRow<decltype(load)>{sweep, load});
}

bool has_scale_per_row(const lb_quantizer& quantizer) {
  return quantizer.scheme == LB_SCHEME_DYNAMIC && quantizer.group == 0;
}

int reductions(const lb_norm_quantize_args& args) {
  const int means = args.norm == LB_NORM_LAYER ? 2 : 1;
  return means * (args.math == LB_MATH_FAST ? 1 : 2) + (has_scale_per_row(args.quantizer) ? 1 : 0);
}

size_t scratch_bytes(const lb_norm_quantize_args& args) {
  return SweepPlan::scratch_bytes(args.rows, args.cols, reductions(args));
}

// `group` is 0 for a whole row.
Dealing deal(int group, int width, int team_lanes) {
  // Shorter runs would store parts of cache lines.
  constexpr int kLeastRunColumns = 128;
  const bool run_is_a_group = group >= kLeastRunColumns;
  const int lanes = lesser(greater(group / width / (run_is_a_group ? kSteps : 1), 1), team_lanes);
  return {run_is_a_group ? lanes : team_lanes, lanes, std::countr_zero<unsigned>(group), run_is_a_group};
}

template <int Bits>
lb_status launch_rows(const lb_norm_quantize_args& args, Problem problem, int group, bool whole,
                      lb_stream stream) {
  constexpr int kWidth = piece_width(Bits);
  const auto pieces = static_cast<uint64_t>(ceil_div(args.cols, kWidth));
  const int least_lanes =
      lesser<uint64_t>(greater(deal(group, kWidth, kMinWarpSize).group_lanes, KNOB("LEAST", 2)),
                       std::bit_ceil(greater<uint64_t>(pieces, 1)));
  const TeamLimits limits{kWidth, kSteps, NT, KNOB("GOOD", 512), least_lanes};
  const auto hold = [&]<auto Kernel>() {
    // A thread works on all its steps whether they are there or not, so few rows get the team of many.
    return with_team<Kernel>(INT32_MAX, args.cols, limits, stream, [&](TeamPlan plan) {
      plan.rows = args.rows;
      problem.dealing = deal(group, kWidth, 1 << plan.log2_lanes);
      if (KNOB("AHEAD", 0))
        problem.lookahead =
            Lookahead(problem.x, args.rows, problem.x.pitch, plan.shape().blocks, KNOB("AHEAD", 0) << 20);
      return launch<Kernel>(plan.shape(), stream, plan, problem);
    });
  };
  const auto status = whole ? hold.template operator()<held<Bits, true>>()
                            : hold.template operator()<held<Bits, WHOLEONLY>>();
  if (status) return *status;
  problem.dealing = deal(group, kWidth, kMinWarpSize);
#ifdef NOSWEEP
  return LB_INVALID_ARGUMENT;
#else
  return launch_sweeps<swept<Bits>>(args.rows, args.cols, limits, reductions(args), args.scratch, stream,
                                    problem);
#endif
}

bool check_shape(ArgumentCheck& check, const lb_norm_quantize_args& args) {
  check.extent("rows", args.rows);
  check.extent("cols", args.cols);
  check.require(args.rows <= 0 || args.cols <= (int64_t{1} << 56) / args.rows, "x",
                "smaller than 2^56 bytes");
  return !check.failed();
}

template <class Input>
lb_status run_as(ArgumentCheck& check, const lb_norm_quantize_args& args, lb_stream stream) {
  constexpr int kBits = Input::kBits;
  const int64_t cols = args.cols;
  const auto is_whole_in = [&](const auto& tensor, int bits) {
    return is_whole(tensor, bits, cols, piece_width(kBits));
  };
  bool whole = true;
  const auto input = [&](const char* name, lb_input given, int64_t rows) {
    const InputTensor tensor = check.input(name, given, rows, cols, kBits);
    whole &= is_whole_in(tensor, kBits);
    return tensor;
  };
  const int64_t one_row = lesser<int64_t>(args.rows, 1);
  const bool adds = args.residual.data != nullptr;
  const InputTensor x = input("x", args.x, args.rows);
  const InputTensor weight = input("weight", {args.weight, 0}, one_row);
  const InputTensor bias = args.bias != nullptr ? input("bias", {args.bias, 0}, one_row) : InputTensor{};
  const InputTensor residual = adds ? input("residual", args.residual, args.rows) : InputTensor{};
  const OutputRows residual_out =
      adds ? check.output("residual_out", args.residual_out, args.rows, cols, kBits) : OutputRows{};
  if (scratch_bytes(args) > 0) {
    check.require(args.scratch_bytes >= scratch_bytes(args), "scratch_bytes",
                  "at least what lb_norm_quantize_scratch_bytes returns");
    check.output("scratch", {args.scratch, 0}, 1, 1, 64);
  }
  return with_quantizer<Input>(check, FusedOutputs::of(args), [&](const auto& quantizer, int group) {
    const auto count = static_cast<float>(cols);
    const Problem problem{
        .cols = cols,
        .count = count,
        .inverse_count = 1 / count,
        .eps = args.eps == 0 ? 1e-6F : args.eps,
        .dtype = args.dtype,
        .centers = args.norm == LB_NORM_LAYER,
        .fast = args.math == LB_MATH_FAST,
        .scale_per_row = has_scale_per_row(args.quantizer),
        .x = x,
        .residual = residual,
        .weight = weight,
        .bias = bias,
        .residual_out = residual_out,
        .quantizer = AnyQuantizer(quantizer),
    };
    whole &= is_whole_in(residual_out, kBits) && is_whole_in(quantizer.q, quantizer.code_bits());
    return launch_rows<kBits>(args, problem, group, whole, stream);
  });
}

lb_status run(const lb_norm_quantize_args* given, lb_stream stream) {
  ArgumentCheck check("lb_norm_quantize");
  const auto args = check.read(given);
  if (!args || !check_shape(check, *args)) return LB_INVALID_ARGUMENT;
  check.require(is_wide(args->dtype), "dtype", kWideNames);
  check.option("norm", args->norm, LB_NORM_LAYER);
  check.require(args->eps == 0 || (args->eps >= 0x1p-126F && args->eps <= 0x1p64F), "eps",
                "from 2^-126 to 2^64, or 0 for 1e-6");
  if (check.failed()) return LB_INVALID_ARGUMENT;
  return with_wide_codec(args->dtype,
                         [&]<class Input>(Input) { return run_as<Input>(check, *args, stream); });
}

}  // namespace lb::ops::norm_quantize

size_t lb_norm_quantize_scratch_bytes(const lb_norm_quantize_args* args) {
  using namespace lb::ops::norm_quantize;
  lb::ArgumentCheck check("lb_norm_quantize_scratch_bytes");
  const auto read = check.read(args);
  return read && check_shape(check, *read) ? scratch_bytes(*read) : 0;
}

lb_status lb_norm_quantize(const lb_norm_quantize_args* args, lb_stream stream) {
  return lb::ops::norm_quantize::run(args, stream);
}
