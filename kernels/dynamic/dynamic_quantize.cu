// docs/reference/ops/dynamic_quantize.md. A group that fits a thread block is read once and waits in
// registers for its scale. A larger one is read twice, and its partial maxima pass through scratch space.
#include <cmath>
#include <initializer_list>
#include <utility>

#include "kernels/common/formats.h"
#include "kernels/dynamic/dynamic_share.h"
#include "lastbit/device/team_max.h"

namespace lb::ops::dynamic_quantize {

// Partial maxima of one group, a block each. An H200 holds 396 such blocks at once: 512 took 5% longer.
constexpr int64_t kMaxParts = 384;

// The chunks that a thread holds. On an H200, 8 chunks of bf16 take rows from 90% of copy to 99%, by halving
// the share of indexing. They cost groups of 128 their coalescing (89% to 56%), and f32 or `smooth` their
// occupancy.
constexpr int kShortShare = 4;
constexpr int kLongShare = 8;
constexpr int64_t kSmallGroup = 256;  // Takes the short share, and is never split.

constexpr int longest_share(int bits, bool smooth) {
  return bits == 16 && !smooth ? kLongShare : kShortShare;
}

template <class Input, bool Smooth>
constexpr int kLongestShare = longest_share(Input::kBits, Smooth);

// The parts of a group take its tiles in turn, so that the grid moves through memory together.
template <class Input, bool Smooth>
LB_DEVICE uint32_t amax_of_part(const Problem& problem) {
  const GroupPlace place = problem.tiling.place(blockIdx.x / problem.parts);
  uint32_t amax = 0;
  for (uint32_t tile = blockIdx.x % problem.parts; tile < problem.tiling.tiles(); tile += problem.parts) {
    amax = greater(
        amax,
        Held<Input, Smooth, kLongestShare<Input, Smooth>>(problem, place, tile, threadIdx.x).amax_bits());
  }
  return amax;
}

template <bool Smooth>
__global__ void __launch_bounds__(TileShape::kSplitThreads, Smooth ? 2 : 3)
    find_maxima(Problem problem, lb_format dtype) {
  await_earlier_kernels();
  // No codes are stored, so their alignment need not be tested.
  problem.q = {};
  const uint32_t own = dtype == LB_F32    ? amax_of_part<F32, Smooth>(problem)
                       : dtype == LB_BF16 ? amax_of_part<Bf16, Smooth>(problem)
                                          : amax_of_part<F16, Smooth>(problem);
  const uint32_t amax = team_max(own, 0, blockDim.x);
  if (threadIdx.x == 0) problem.partial_maxima[blockIdx.x] = amax;
}

template <class Input, bool Smooth, int Chunks>
__global__ void __launch_bounds__(TileShape::kMaxThreads, Input::kBits == 16 ? 2 : 1)
    quantize(Problem problem) {
  await_earlier_kernels();
  const GroupTiling& tiling = problem.tiling;
  const uint32_t first = tiling.team() * tiling.team_size();
  const uint32_t member = threadIdx.x - first;
  int64_t group = int64_t{blockIdx.x} * tiling.teams_per_block() + tiling.team();
  uint32_t tile = 0;
  if (problem.parts > 0) {
    // Backwards, since the cache still holds what find_maxima read last.
    const uint32_t index = gridDim.x - 1 - blockIdx.x;
    group = tiling.group_of_tile(index);
    tile = index - static_cast<uint32_t>(group) * tiling.tiles();
  }
  const GroupPlace place = tiling.place(group);
  const Held<Input, Smooth, Chunks> held(problem, place, tile, member);

  uint32_t amax = problem.parts > 0 ? 0 : held.amax_bits();
#pragma unroll 1
  for (int part = static_cast<int>(member); part < problem.parts; part += tiling.team_size()) {
    amax = greater(amax, problem.partial_maxima[group * problem.parts + part]);
  }
  const GroupScale scale = problem.scaler.scale(team_max(amax, first, tiling.team_size()));

  if (member == 0 && tile == 0 && tiling.exists(place)) {
    problem.scaler.store_scale(problem.scales.at<8>(place.down, 0), place.across, scale);
  }
  held.store_codes(scale);
}

template <bool Smooth>
lb_status launch_passes(const Problem& problem, lb_format dtype, int share_chunks, lb_stream stream) {
  const LaunchShape parts{problem.tiling.groups() * problem.parts, problem.tiling.team_size()};
  const LaunchShape tiles = problem.tiling.shape();
  if (!fits_a_grid(tiles)) return LB_INVALID_ARGUMENT;
  const lb_status status = launch<find_maxima<Smooth>>(parts, stream, problem, dtype);
  if (status != LB_OK) return status;
  return with_wide_codec(dtype, [&]<class Input>(Input) {
    if (share_chunks == kShortShare)
      return launch<quantize<Input, Smooth, kShortShare>>(tiles, stream, problem);
    return launch<quantize<Input, Smooth, kLongestShare<Input, Smooth>>>(tiles, stream, problem);
  });
}

// The groups that valid arguments ask for.
struct Groups {
  Extents count;
  Extents size{0, 0};  // Of a whole one. An empty matrix can still have scales.

  explicit Groups(const lb_dynamic_quantize_args& args) {
    const bool all_rows = args.group_rows == LB_ALL_ROWS;
    const int64_t rows = all_rows ? args.rows : greater<int64_t>(args.group_rows, 1);
    const int64_t cols = args.group == 0 ? args.cols : args.group;
    count = {all_rows ? 1 : ceil_div(args.rows, rows), args.group == 0 ? 1 : ceil_div(args.cols, cols)};
    if (args.rows > 0 && args.cols > 0) size = {lesser(rows, args.rows), lesser(cols, args.cols)};
  }

  static int parts(const TileShape& tile) {
    return tile.tiles() == 1 ? 0 : static_cast<int>(lesser(tile.tiles(), kMaxParts));
  }

  // Enough for any type and alignment.
  size_t scratch_bytes() const {
    int most = 0;
    for (const int chunks : {kShortShare, kLongShare}) {
      for (const bool misaligned : {false, true})
        most = greater(most, parts(TileShape(size, chunks, misaligned)));
    }
    return count.rows * count.cols * most * sizeof(uint32_t);
  }
};

bool check_shape(ArgumentCheck& check, const lb_dynamic_quantize_args& args) {
  check.extent("rows", args.rows);
  check.extent("cols", args.cols);
  if (args.group_rows != LB_ALL_ROWS) check.extent("group_rows", args.group_rows);
  check.extent("group", args.group);
  check.require(args.rows <= 0 || args.cols <= (int64_t{1} << 56) / args.rows, "x",
                "smaller than 2^56 bytes");
  return !check.failed();
}

void check_recipe(ArgumentCheck& check, const lb_dynamic_recipe& recipe) {
  check.require(
      recipe.to == LB_DYNAMIC_INT8 || (recipe.to >= LB_DYNAMIC_E4M3 && recipe.to <= LB_DYNAMIC_E5M2FNUZ),
      "to", "LB_DYNAMIC_INT8, or LB_DYNAMIC_E4M3 to LB_DYNAMIC_E5M2FNUZ");
  check.require(recipe.qmax >= 0 && recipe.qmax <= DynamicScaler::largest_value(recipe.to), "qmax",
                "positive and at most the largest value of `to`, or 0");
  check.require(std::isfinite(recipe.amax_floor) && recipe.amax_floor >= 0, "amax_floor",
                "finite and not negative");
  check.require(std::isfinite(recipe.scale_floor) && recipe.scale_floor >= 0, "scale_floor",
                "finite and not negative");
  check.option("scale_by", recipe.scale_by, LB_SCALE_BY_RECIPROCAL);
  check.option("pow2", recipe.pow2, 1);
  check.require(recipe.scale_type == lb_format{} || is_wide(recipe.scale_type), "scale_type", kWideNames);
  check.option("apply", recipe.apply, LB_APPLY_INVERSE);
  check.option("round", recipe.round, LB_INT_TRUNCATE);
  check.option("nonfinite", recipe.nonfinite, LB_NONFINITE_SKIP);
  check.option("math", recipe.math, LB_MATH_FAST);
}

lb_status run(const lb_dynamic_quantize_args* given, lb_stream stream) {
  ArgumentCheck check("lb_dynamic_quantize");
  const auto args = check.read(given);
  if (!args || !check_shape(check, *args)) return LB_INVALID_ARGUMENT;
  check.require(is_wide(args->dtype), "dtype", kWideNames);
  check_recipe(check, args->recipe);
  if (check.failed()) return LB_INVALID_ARGUMENT;

  const Groups groups(*args);
  const DynamicScaler scaler(args->recipe);
  const int bits = storage_bits(args->dtype);
  const InputRows x = check.input("x", args->x, args->rows, args->cols, bits);
  if (args->smooth != nullptr) check.input("smooth", {args->smooth, 0}, 1, args->cols, 32);
  if (groups.scratch_bytes() > 0) {
    check.require(args->scratch_bytes >= groups.scratch_bytes(), "scratch_bytes",
                  "at least what lb_dynamic_quantize_scratch_bytes returns");
    check.output("scratch", {args->scratch, 0}, 1, 1, 32);
  }
  const OutputRows q = check.output("q", args->q, args->rows, args->cols, 8);
  const OutputRows scales =
      check.output("scales", args->scales, groups.count.rows, groups.count.cols, 8 * scaler.scale_bytes());
  if (check.failed()) return LB_INVALID_ARGUMENT;

  if (bits == 16 && args->smooth == nullptr && x.start_on(16) && q.start_on(16) && groups.size.rows == 1 &&
      suits_strips(groups.count.rows * groups.count.cols, groups.size.cols)) {
    const auto cols = static_cast<int>(groups.size.cols);
    const int64_t across = groups.count.cols;
    GroupRows rows{x, q, scales, static_cast<uint32_t>(args->rows * across), cols, scaler};
    // Several groups to a row are rows too, if they are all whole and nothing lies between them.
    const auto split = [&](auto& tensor, int64_t group_bytes) {
      return std::exchange(tensor.pitch, group_bytes) == across * group_bytes;
    };
    if (across == 1 || (across * cols == args->cols && split(rows.x, 2 * cols) && split(rows.q, cols) &&
                        split(rows.scales, scaler.scale_bytes())))
      return suits_int8_rows(rows, args->dtype) ? launch_int8_rows(rows, stream)
                                                : launch_strips(rows, args->dtype, stream);
  }

  const uint64_t group_starts = reinterpret_cast<std::uintptr_t>(x.data) | (args->rows > 1 ? x.pitch : 0) |
                                (groups.count.cols > 1 ? row_bytes(groups.size.cols, bits) : 0);
  const bool small = groups.size.rows * groups.size.cols <= kSmallGroup;
  const TileShape tile(groups.size, small ? kShortShare : longest_share(bits, args->smooth != nullptr),
                       group_starts % 16 != 0);
  if (!check.require(tile.tiles() <= INT32_MAX, "a group", "small enough for 2^31 - 1 thread blocks"))
    return LB_INVALID_ARGUMENT;
  const GroupTiling tiling({args->rows, args->cols}, groups.size, groups.count, tile);
  const Problem problem{
      .tiling = tiling,
      .x = x,
      .smooth = {reinterpret_cast<const uint8_t*>(args->smooth), 0},
      .q = q,
      .scales = scales,
      .x_step = tiling.step(x.pitch, bits),
      .q_step = tiling.step(q.pitch, 8),
      .smooth_step = tiling.step(0, 32),
      .scaler = scaler,
      .partial_maxima = static_cast<uint32_t*>(args->scratch),
      .parts = Groups::parts(tile),
  };
  return args->smooth != nullptr ? launch_passes<true>(problem, args->dtype, tile.share_chunks, stream)
                                 : launch_passes<false>(problem, args->dtype, tile.share_chunks, stream);
}

}  // namespace lb::ops::dynamic_quantize

size_t lb_dynamic_quantize_scratch_bytes(const lb_dynamic_quantize_args* args) {
  using namespace lb::ops::dynamic_quantize;
  lb::ArgumentCheck check("lb_dynamic_quantize_scratch_bytes");
  const auto read = check.read(args);
  return read && check_shape(check, *read) ? Groups(*read).scratch_bytes() : 0;
}

lb_status lb_dynamic_quantize(const lb_dynamic_quantize_args* args, lb_stream stream) {
  return lb::ops::dynamic_quantize::run(args, stream);
}
