// docs/reference/ops/pack_scales.md. The grid covers `packed`, whose size the host knows, and each warp
// works out from `ks` which rows of x its words come from. So no value in `ks` can move a store.
#include <bit>

#include "kernels/pack_scales/scale_words.h"
#include "lastbit/device/team.h"
#include "lastbit/kernels/pack_scales.h"

namespace lb::ops::pack_scales_grouped {

struct Problem {
  InputTensor x;
  const int32_t* ks;
  OutputRows packed;
  int64_t groups;
  int64_t rows;
  int64_t cols;
  int64_t packed_rows;
  int log2_group;  // Of the values of k under one scale.
  bool admits_next = false;
  bool guesses = false;
  int64_t quads = ceil_div(cols, kWordScales);
  Divider by_quads{static_cast<uint64_t>(quads)};
  // The groups that a warp sums at a time, one to a lane. Their sums fit 32 bits.
  int lanes = static_cast<int>(std::bit_ceil<uint64_t>(lesser<int64_t>(groups, kMinWarpSize)));
  // The quads that a thread packs. Every warp sums the groups ahead of its own, so more call for fewer
  // warps.
  int steps = static_cast<int>(1 + groups / Tuning::kGroupsPerStep);
};

// The rows of x behind one row of `packed`.
struct Source {
  int64_t row;
  int count;
};

// A warp's way through the groups. It only goes forwards.
class Cursor {
 public:
  // The whole warp must call it. Lanes may ask for different words.
  LB_DEVICE Source find(const Problem& problem, int64_t word) {
    Source source{};
    for (; group_ < problem.groups; group_ += kMinWarpSize) {
      const int64_t group = group_ + threadIdx.x % kMinWarpSize;
      const uint32_t k = group < problem.groups ? greater(problem.ks[group], 0) : 0;
      const uint32_t rows = (k + (1U << problem.log2_group) - 1) >> problem.log2_group;
      const uint32_t words = (rows + kWordScales - 1) / kWordScales;
      const uint32_t all_rows = reduce_lanes<Sum<uint32_t>>(rows, kMinWarpSize);
      const uint32_t all_words = reduce_lanes<Sum<uint32_t>>(words, kMinWarpSize);
      const bool later = word >= word_ + all_words;
      if (any_lane(!later)) {
        const uint32_t words_before = sum_before(words, problem.lanes);
        const uint32_t rows_before = sum_before(rows, problem.lanes);
        const auto ahead = static_cast<uint32_t>(word - word_);
        int owner = 0;
#pragma unroll 1
        for (int more = problem.lanes / 2; more > 0; more /= 2)
          owner += shuffle_from(words_before, owner + more) <= ahead ? more : 0;
        const uint32_t into = (ahead - shuffle_from(words_before, owner)) * kWordScales;
        const int64_t row = row_ + (shuffle_from(rows_before, owner) + into);
        const uint32_t left = shuffle_from(rows, owner) - into;
        if (word >= word_ && !later) source = {row, quad_count(lesser<int64_t>(left, problem.rows - row))};
        if (!any_lane(later)) break;
      }
      row_ += all_rows;
      word_ += all_words;
    }
    return source;
  }

 private:
  // The sum over the lanes before this one, among the first `lanes`.
  LB_DEVICE static uint32_t sum_before(uint32_t own, int lanes) {
    uint32_t before = 0;
#pragma unroll
    for (int distance = 1; distance < kMinWarpSize; distance *= 2) {
      if (distance >= lanes) break;
      const uint32_t other = shuffle_xor(own, distance);
      before += (threadIdx.x & distance) != 0 ? other : 0;
      own += other;
    }
    return before;
  }

  int64_t group_ = 0;
  int64_t row_ = 0;  // Where that group starts, in x and in `packed`.
  int64_t word_ = 0;
};

template <bool Whole>
__global__ void __launch_bounds__(kPackThreads) pack(Problem problem) {
  const auto place = [&](int step) {
    const int64_t index = (int64_t{blockIdx.x} * problem.steps + step) * kPackThreads + threadIdx.x;
    const int64_t word = problem.by_quads.quotient(index);
    const int64_t col = (index - word * problem.quads) * kWordScales;
    return ChunkPlace{word, col, word < problem.packed_rows ? quad_count(problem.cols - col) : 0};
  };
  ChunkPlace out = place(0);
  await_earlier_kernels();
  if (problem.admits_next) admit_next_kernel();
  Cursor cursor;
  Source source{};
  int64_t found = -1;
#pragma unroll 1
  for (int step = 1;; out = place(step++)) {
    // Under the wait for `ks`, a thread loads the rows that it needs if no word is short.
    const Source guess{out.row * kWordScales,
                       problem.guesses ? quad_count(problem.rows - out.row * kWordScales) : 0};
    Patch<Whole> patch(problem.x, {guess.row, out.col, out.count}, guess.count);
    if (any_lane(out.row != found)) source = cursor.find(problem, out.row);
    found = out.row;
    if (source.row != guess.row || source.count != guess.count)
      patch = {problem.x, {source.row, out.col, out.count}, source.count};
    store_piece<Whole>(problem.packed, out, patch.words(true));
    if (step == problem.steps) return;
  }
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
  const InputTensor x = check.input("x", args->x, args->rows, args->cols, 32);
  check.input("ks", {args->ks, 0}, 1, args->batch, 32);
  const OutputRows packed = check.output("packed", args->packed, args->packed_rows, args->cols, 32);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  if (args->packed_rows == 0 || args->cols == 0) return LB_OK;

  Problem problem{
      x, args->ks, packed, args->batch, args->rows, args->cols, args->packed_rows, args->group == 32 ? 5 : 7};
  const LaunchShape shape{
      ceil_div(problem.packed_rows * problem.quads, int64_t{kPackThreads} * problem.steps), kPackThreads};
  problem.admits_next = admits_next_kernel(shape);
  problem.guesses = problem.admits_next || ceil_div(args->rows, kWordScales) == args->packed_rows;
  return is_whole(x, 32, args->cols, kWordScales) && packed.start_on(kVectorBytes)
             ? launch<pack<true>>(shape, stream, problem)
             : launch<pack<false>>(shape, stream, problem);
}

}  // namespace lb::ops::pack_scales_grouped

lb_status lb_pack_scales_grouped(const lb_pack_scales_grouped_args* args, lb_stream stream) {
  return lb::ops::pack_scales_grouped::run(args, stream);
}
