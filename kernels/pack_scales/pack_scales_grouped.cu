// docs/reference/ops/pack_scales.md. The grid covers `packed`, whose size the host knows, and each block
// works out from `ks` which rows of x its words come from. So no value in `ks` can move a store.
#include <optional>

#include "kernels/common/chunk_grid.h"
#include "kernels/common/lookahead.h"
#include "kernels/pack_scales/scale_words.h"
#include "lastbit/device/team.h"
#include "lastbit/kernels/pack_scales.h"

namespace lb::ops::pack_scales_grouped {

constexpr int kThreads = 256;

struct Problem {
  InputRows x;
  const int32_t* ks;
  OutputRows packed;
  int64_t groups;
  int64_t rows;
  int64_t cols;
  int64_t packed_rows;
  int log2_span;  // Of the values of k under one scale.
  int64_t quads = ceil_div(cols, kQuad);
  Divider by_quads{static_cast<uint64_t>(quads)};
  // Each of the first `shares` threads sums the sizes of `share` groups.
  int share = static_cast<int>(greater<int64_t>(ceil_div(groups, kThreads), 1));
  int shares = static_cast<int>(ceil_div(groups, share));
  // The quads that a thread packs. Every block reads all of `ks`, so more groups call for fewer blocks: on an
  // H200, 1000 groups reach 71% of copy speed in one step, and 94% in two to four.
  int steps = static_cast<int>(groups < 128 ? 1 : 2 + groups / 512);
};

// A size or a position, in rows of x and in rows of `packed`.
struct Span {
  int64_t rows;
  int64_t words;

  LB_DEVICE Span operator+(const Span& other) const { return {rows + other.rows, words + other.words}; }
};

LB_DEVICE uint32_t rows_of_group(int32_t k, int log2_span) {
  return (static_cast<uint32_t>(greater(k, 0)) + (1U << log2_span) - 1) >> log2_span;
}

LB_DEVICE Span group_span(const Problem& problem, int64_t group) {
  const uint32_t rows = rows_of_group(problem.ks[group], problem.log2_span);
  return {rows, (rows + kQuad - 1) / kQuad};
}

// Running sums of the groups' sizes, in shared memory.
struct Starts {
  Span within_warp[kThreads];  // Where each share starts, counted from its warp's first.
  Span warp_total[kThreads / kMinWarpSize];
};

LB_DEVICE void sum_sizes(const Problem& problem, Starts& starts) {
  const int thread = threadIdx.x;
  const int lane = thread % warp_size();
  if (thread - lane >= problem.shares) return;
  Span total{};
  const int64_t first = int64_t{thread} * problem.share;
  for (int64_t group = first; group < lesser(first + problem.share, problem.groups); ++group) {
    total = total + group_span(problem, group);
  }
  Span before{};
  for (int lanes = 1; lanes < lesser(warp_size(), problem.shares); lanes *= 2) {
    const Span other{shuffle_xor(total.rows, lanes), shuffle_xor(total.words, lanes)};
    if ((lane & lanes) != 0) before = before + other;
    total = total + other;
  }
  starts.within_warp[thread] = before;
  if (lane == 0) starts.warp_total[thread / warp_size()] = total;
}

// The rows of x behind one row of `packed`.
struct Source {
  int64_t row;
  int count;
};

// Narrows down to a warp, then a share, then a group.
LB_DEVICE Source find_source(const Problem& problem, const Starts& starts, int64_t word) {
  Span start{};
  int share = 0;
  for (;; share += warp_size()) {
    if (share >= problem.shares) return {};
    const Span end = start + starts.warp_total[share / warp_size()];
    if (word < end.words) break;
    start = end;
  }
  for (int ahead = warp_size() / 2; ahead > 0; ahead /= 2) {
    if (share + ahead < problem.shares && starts.within_warp[share + ahead].words <= word - start.words) {
      share += ahead;
    }
  }
  start = start + starts.within_warp[share];
  for (int64_t group = int64_t{share} * problem.share; group < problem.groups; ++group) {
    const Span end = start + group_span(problem, group);
    if (word < end.words) {
      const int64_t row = start.rows + (word - start.words) * kQuad;
      return {row, quad_count(lesser(end.rows, problem.rows) - row)};
    }
    start = end;
  }
  return {};
}

__global__ void __launch_bounds__(kThreads) pack(Problem problem) {
  await_earlier_kernels();
  __shared__ Starts starts;
  sum_sizes(problem, starts);
  __syncthreads();

  int64_t found_word = -1;
  Source source{};
  for (int step = 0; step < problem.steps; ++step) {
    const int64_t index = (int64_t{blockIdx.x} * problem.steps + step) * kThreads + threadIdx.x;
    const int64_t word = problem.by_quads.quotient(index);
    if (word >= problem.packed_rows) return;
    if (word != found_word) source = find_source(problem, starts, word);
    found_word = word;
    const int64_t col = (index - word * problem.quads) * kQuad;
    const int cols = quad_count(problem.cols - col);
    store_quad(problem.packed, word, col, cols, pack_down(problem.x, source.row, col, source.count, cols));
  }
}

// Up to 32 groups are one to a lane, whose sums then fit 32 bits. Each warp adds them up by itself, and a
// block packs part of row blockIdx.y. On an H200, 56x4096 takes 1.6 us so, and 2 us or more with one kernel
// for all.
struct FewGroups {
  static constexpr int kThreads = 256;
  // In pack_few, only a small grid prefetches. On an H200, prefetching gains 6
  // points of copy on 4 MB of x, and loses 5 on 117 MB.
  static constexpr int64_t kSmallGrid = 1024;

  const int32_t* ks;
  int groups;
  int log2_span;
  int rows;
  InputRows x;
  OutputRows packed;
  int cols;
  bool small;
  bool admits_next;

  LB_DEVICE int32_t own_size() const {
    const int lane = threadIdx.x % kMinWarpSize;
    return lane < groups ? ks[lane] : 0;
  }
};

// `k` is own_size(). The whole warp must call it.
LB_DEVICE Source find_source(const FewGroups& problem, int32_t k, int word) {
  // No group is counted past the rows that the grid can reach.
  const auto rows =
      static_cast<int>(lesser<uint32_t>(rows_of_group(k, problem.log2_span), kQuad * kMaxGridSide));
  int row = word * kQuad;  // If the word were in this lane's group.
  int end = rows;
  int all_rows = rows;
  int all_spare = -rows & (kQuad - 1);
  for (int lanes = 1; lanes < problem.groups; lanes *= 2) {
    const int other_rows = shuffle_xor(all_rows, lanes);
    const int other_spare = shuffle_xor(all_spare, lanes);
    if ((threadIdx.x & lanes) != 0) {
      end += other_rows;
      row -= other_spare;
    }
    all_rows += other_rows;
    all_spare += other_spare;
  }
  const int left = lesser(end, problem.rows) - row;
  const bool holds_word = row >= end - rows && left > 0;
  const uint32_t source =
      reduce_lanes<UnsignedMax>(holds_word ? row * 8 + lesser(left, int{kQuad}) : 0, kMinWarpSize);
  return {source / 8, static_cast<int>(source % 8)};
}

__global__ void __launch_bounds__(FewGroups::kThreads) pack_few(FewGroups problem) {
  await_earlier_kernels();
  if (problem.admits_next) admit_next_kernel();
  const int32_t k = problem.own_size();
  const int word = blockIdx.y;
  const int col = (blockIdx.x * FewGroups::kThreads + threadIdx.x) * kQuad;
  if (problem.small && col < problem.cols) {
    // The grid asks for all of x, each thread for the rows that it would need in one group.
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (word * kQuad + i < problem.rows) prefetch_line(problem.x.at<32>(word * kQuad + i, col));
    }
  }
  const Source source = find_source(problem, k, word);
  if (col >= problem.cols) return;
  const int cols = lesser(problem.cols - col, int{kQuad});
  const uint4 words = pack_down(problem.x, source.row, col, source.count, cols);
  store_quad(problem.packed, word, col, cols, words);
}

// For x of four rows to every row of `packed`, so that most likely no word is short and each starts where its
// index says. A thread loads those rows without waiting for `ks`. It takes an aligned pair of columns.
// On an H200 that saves a small call a tenth of its time.
__global__ void __launch_bounds__(FewGroups::kThreads) pack_by_guess(FewGroups problem) {
  await_earlier_kernels();
  if (problem.admits_next) admit_next_kernel();
  const int32_t k = problem.own_size();
  const int word = blockIdx.y;
  const int col = (blockIdx.x * FewGroups::kThreads + threadIdx.x) * 2;
  uint2 in[kQuad];
  const auto load = [&](const Source& source) {
    const uint8_t* from = problem.x.at<32>(source.row, col);
#pragma unroll
    for (int i = 0; i < kQuad; ++i, from += problem.x.pitch)
      in[i] = i < source.count && col < problem.cols ? detail::read<uint2>(from) : make_uint2(0, 0);
  };
  const Source guess{int64_t{word} * kQuad, kQuad};
  load(guess);
  const Source source = find_source(problem, k, word);
  if (col >= problem.cols) return;
  if (source.row != guess.row || source.count != guess.count) load(source);
  detail::write(problem.packed.at<32>(word, col),
                make_uint2(exponent_word(in[0].x, in[1].x, in[2].x, in[3].x),
                           exponent_word(in[0].y, in[1].y, in[2].y, in[3].y)));
}

// Gives nothing if there are too many groups, or if rows are so many and short that blocks would be half
// empty.
std::optional<lb_status> launch_few(const Problem& problem, lb_stream stream) {
  constexpr int kBlockCols = FewGroups::kThreads * kQuad;
  if (problem.groups > kMinWarpSize || problem.packed_rows > kMaxGridSide || problem.cols >= 1 << 30)
    return std::nullopt;
  const auto words = static_cast<int>(problem.packed_rows);
  const bool small = ceil_div(problem.cols, kBlockCols) * words <= FewGroups::kSmallGrid;
  if (!small && problem.cols < kBlockCols) return std::nullopt;
  const auto rows = static_cast<int>(lesser<int64_t>(problem.rows, words * kQuad));
  const auto cols = static_cast<int>(problem.cols);
  const bool guesses =
      rows == words * kQuad && cols % 2 == 0 && problem.x.start_on(8) && problem.packed.start_on(8);
  const LaunchShape shape{.blocks = ceil_div(cols, guesses ? FewGroups::kThreads * 2 : kBlockCols),
                          .threads = FewGroups::kThreads,
                          .blocks_y = words};
  const FewGroups few{
      problem.ks, static_cast<int>(problem.groups), problem.log2_span, rows, problem.x, problem.packed, cols,
      small,      admits_next_kernel(shape)};
  return guesses ? launch<pack_by_guess>(shape, stream, few) : launch<pack_few>(shape, stream, few);
}

lb_status run(const lb_pack_scales_grouped_args* given, lb_stream stream) {
  ArgumentCheck check("lb_pack_scales_grouped");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  check.require(args->batch >= 0 && args->batch <= INT32_MAX, "batch", "from 0 to 2^31 - 1");
  check.extent("rows", args->rows);
  check.extent("cols", args->cols);
  check.extent("packed_rows", args->packed_rows);
  check.require(args->group == 0 || args->group == 32 || args->group == 128, "group", "32, 128 or 0");
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const InputRows x = check.input("x", args->x, args->rows, args->cols, 32);
  check.input("ks", {args->ks, 0}, 1, args->batch, 32);
  const OutputRows packed = check.output("packed", args->packed, args->packed_rows, args->cols, 32);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  if (args->packed_rows == 0 || args->cols == 0) return LB_OK;

  const Problem problem{
      x, args->ks, packed, args->batch, args->rows, args->cols, args->packed_rows, args->group == 32 ? 5 : 7};
  if (const auto status = launch_few(problem, stream)) return *status;
  const int64_t blocks = ceil_div(problem.packed_rows * problem.quads, int64_t{kThreads} * problem.steps);
  return launch<pack>({blocks, kThreads}, stream, problem);
}

}  // namespace lb::ops::pack_scales_grouped

lb_status lb_pack_scales_grouped(const lb_pack_scales_grouped_args* args, lb_stream stream) {
  return lb::ops::pack_scales_grouped::run(args, stream);
}
