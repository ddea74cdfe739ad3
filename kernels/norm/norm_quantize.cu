// docs/reference/ops/fused.md. A row that a team can hold is read once. A longer one is cut into parts, which
// the same kernel takes once for each reduction, and once more for the results.
#include "kernels/norm/row_reducer.h"
#include "lastbit/device/approximate.h"

namespace lb::ops::norm_quantize {

// `usual` is what serving engines run: aligned rows in one block, an RMS norm with no bias, and int8 or E4M3.
// Its code is a third as long, and on an H200 it gains 10 to 15 points of a copy's speed.
enum class Kind { any, whole, usual };

// These leave a thread 64, 72 or 80 registers. Fewer would spill, which costs 4 to 12 points.
constexpr int most_threads(Kind kind) { return kind == Kind::usual ? 1024 : kind == Kind::whole ? 896 : 768; }

// Changes nothing. An AMD GPU keeps what a wave shares in about 100 scalar registers, and this frees some.
template <class T>
LB_DEVICE void keep_per_lane([[maybe_unused]] T& shared) {
#if defined(__HIP_DEVICE_COMPILE__)
  detail::Words words(shared);
#pragma unroll
  for (uint32_t& word : words.word) asm volatile("" : "+v"(word));
  shared = words.value();
#endif
}

// What can be done before the kernel ahead has ended. It also tells the compiler what `usual` stands for.
template <Kind K>
LB_DEVICE Team gather_early(TeamPlan& plan, Parts& parts, Problem& problem) {
  if constexpr (K == Kind::usual) {
    plan.log2_blocks = 0;
    parts.count = 1;
    parts.is_last = true;
    problem.centers = false;
    problem.bias.data = nullptr;
    problem.quantizer.scheme = LB_SCHEME_DYNAMIC;
    problem.quantizer.dynamic.scaler.assume_usual();
  }
  if constexpr (K == Kind::any) {
    keep_per_lane(problem.weight);
    keep_per_lane(problem.bias);
    keep_per_lane(problem.residual_out);
    keep_per_lane(problem.lanes.groups);
  }
  return Team(plan);
}

template <class Input, Kind K>
__global__ void __launch_bounds__(most_threads(K), 1) in_teams(TeamPlan plan, Parts parts, Problem problem) {
  Team team = gather_early<K>(plan, parts, problem);
  await_earlier_kernels();
  if (problem.admits_next) admit_next_kernel();
  RowPart part{team.row(), 0, team.has_row() ? static_cast<int>(problem.cols) : 0};
  if (parts.count > 1) {
    if (parts.pass < 0) {
      if (team.has_row()) parts.totals[team.row()] = 0;
      return;
    }
    // Each pass starts with what the one before read last, which the cache still holds.
    const uint32_t index = parts.pass % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
    const int cols = plan.size * 2 * piece_width(Input::kBits);
    part.row = index / parts.count;
    part.start = int64_t{index % parts.count} * cols;
    part.cols = static_cast<int>(lesser<int64_t>(problem.cols - part.start, cols));
  }
  NormShare<Input, K != Kind::any> share(problem, team, part, parts.is_last);
  RowReducer row(team, parts, part.row);

  float mean = 0;
  if (problem.centers && !row.find_mean(problem, share.template sums<false, false>(0), mean)) return;
  const auto squares =
      problem.centers ? share.template sums<true, true>(mean) : share.template sums<true, false>(0);
  float variance = 0;
  if (!row.find_mean(problem, squares, variance)) return;
  if (parts.count == 1) share.look_ahead();
  share.normalize(
      mean, problem.fast ? approximate_rsqrt(variance + problem.eps) : 1 / sqrtf(variance + problem.eps));

  GroupScale scale{};
  if (problem.scale_per_row) {
    const DynamicQuantizer& quantizer = problem.quantizer.dynamic;
    uint32_t amax = share.amax(quantizer.skips_nan());
    if (!row.reduce<UnsignedMax>(amax)) return;
    scale = quantizer.scale(amax, part.row, 0, team.member() == 0 && team.has_row() && part.start == 0);
  }
  share.store(scale);
  if (problem.quantizer.scheme == LB_SCHEME_MX) problem.quantizer.mx.zero_padding();
}

size_t scratch_bytes(const lb_norm_quantize_args& args) {
  const bool always_held = args.cols <= most_threads(Kind::any) * 2 * piece_width(storage_bits(args.dtype));
  return always_held ? 0 : args.rows * kMostReductions * sizeof(unsigned long long);
}

// `group` is 0 for a whole row.
template <class Input, Kind K>
lb_status launch_as(const lb_norm_quantize_args& args, Problem problem, int group, lb_stream stream) {
  constexpr int kWidth = piece_width(Input::kBits);
  Parts parts;
  const auto start = [&](const TeamPlan& plan) {
    const int lanes = 1 << plan.log2_lanes;
    const int half = lesser(group / kWidth / 2, lanes);
    problem.lanes = {ceil_div(args.cols, greater(group, 1)), std::countr_zero<unsigned>(group), half,
                     half % lanes};
    problem.admits_next = admits_next_kernel(plan.shape());
    return launch<in_teams<Input, K>>(plan.shape(), stream, plan, parts, problem);
  };
  const TeamLimits limits = share_limits(args.cols, kWidth, most_threads(K));
  if (const auto status = with_team<in_teams<Input, K>>(args.rows, args.cols, limits, stream, start))
    return *status;

  constexpr int kPartCols = Tuning::kRowPartThreads * 2 * kWidth;
  const int64_t count = ceil_div(args.cols, kPartCols);
  const TeamPlan team = *plan_team(args.rows * count, kPartCols, limits, 1);
  if (!fits_a_grid(team.shape())) return LB_INVALID_ARGUMENT;
  parts = {static_cast<uint32_t>(count), -1, false, static_cast<unsigned long long*>(args.scratch)};
  lb_status status = start(*plan_team(args.rows * kMostReductions, 1, {1, 1, most_threads(K)}, 1));
  const int reductions = (problem.centers ? 4 : 2) + (problem.scale_per_row ? 1 : 0);
  for (parts.pass = 0; status == LB_OK && parts.pass <= reductions; ++parts.pass) {
    parts.is_last = parts.pass == reductions;
    status = start(team);
  }
  return status;
}

template <class Input>
lb_status launch_rows(const lb_norm_quantize_args& args, const Problem& problem, int group, bool whole,
                      lb_stream stream) {
  if (!whole) return launch_as<Input, Kind::any>(args, problem, group, stream);
  if constexpr (Input::kBits == 16) {
    const AnyQuantizer& quantizer = problem.quantizer;
    if (!problem.centers && problem.bias.data == nullptr && quantizer.scheme == LB_SCHEME_DYNAMIC &&
        quantizer.dynamic.scaler.is_usual() && args.cols <= most_threads(Kind::usual) * 2 * piece_width(16))
      return launch_as<Input, Kind::usual>(args, problem, group, stream);
  }
  return launch_as<Input, Kind::whole>(args, problem, group, stream);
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
    const int64_t ahead = ceil_div(Tuning::kNormLookaheadBytes, greater<int64_t>(row_bytes(cols, kBits), 1));
    const auto count = static_cast<float>(greater<int64_t>(cols, 1));
    const Problem problem{
        .cols = cols,
        .ahead = ahead,
        .rows_to_ask = args.rows - ahead,
        .count = count,
        .inverse_count = 1 / count,
        .eps = args.eps == 0 ? 1e-6F : args.eps,
        .centers = args.norm == LB_NORM_LAYER,
        .fast = args.math == LB_MATH_FAST,
        .scale_per_row = args.quantizer.scheme == LB_SCHEME_DYNAMIC && group == 0,
        .x = x,
        .residual = residual,
        .weight = weight,
        .bias = bias,
        .residual_out = residual_out,
        .quantizer = AnyQuantizer(quantizer),
    };
    whole &= is_whole_in(residual_out, kBits) && is_whole_in(quantizer.q, quantizer.code_bits());
    return launch_rows<Input>(args, problem, group, whole, stream);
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
