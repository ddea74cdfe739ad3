// docs/reference/ops/pack_scales.md. A quad is four adjacent values of m, whose words make one 16-byte store.
#include "lastbit/kernels/pack_scales.h"

#include "kernels/common/batches.h"
#include "kernels/common/chunk_grid.h"
#include "kernels/pack_scales/scale_words.h"

namespace lb::ops::pack_scales {

constexpr int kThreads = 128;
constexpr int kMaxTileWordsLog2 = 4;

struct Problem {
  InputRows x;
  OutputRows packed;
  int64_t batch;
  int64_t mn;
  int64_t k;
  int64_t quads = ceil_div(mn, kQuad);
  int64_t words = ceil_div(k, kQuad);
  Divider by_quads{static_cast<uint64_t>(quads)};
};

// Both tensors run along m, so threads take the quads of `packed` in order.
__global__ void __launch_bounds__(kThreads) mn_major(Problem problem, Divider by_words) {
  await_earlier_kernels();
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t line = problem.by_quads.quotient(index);
  const int64_t group = by_words.quotient(line);
  if (group >= problem.batch) return;
  const int64_t m = (index - line * problem.quads) * kQuad;
  const int64_t k = (line - group * problem.words) * kQuad;
  const uint4 words =
      pack_down(problem.x, group * problem.k + k, m, quad_count(problem.k - k), quad_count(problem.mn - m));
  store_quad(problem.packed, line, m, kQuad, words);
}

// A tile has a patch for each thread, and is no wider than K needs. Its quads run on from one group into the
// next, so that small groups fill it too.
struct Tiles {
  int words_log2;
  int64_t across;
  Divider by_across{static_cast<uint64_t>(across)};

  LB_HOST_DEVICE int words() const { return 1 << words_log2; }
  LB_HOST_DEVICE int quads() const { return kThreads >> words_log2; }
};

struct Patch {
  bool exists;
  int64_t group;
  int64_t m;
  int64_t word;
};

LB_DEVICE Patch patch_in_tile(const Problem& problem, const Tiles& tiles, int quad, int word) {
  const int64_t down = tiles.by_across.quotient(blockIdx.x);
  const int64_t batch_quad = down * tiles.quads() + quad;
  const int64_t group = problem.by_quads.quotient(batch_quad);
  const int64_t row_word = (blockIdx.x - down * tiles.across) * tiles.words() + word;
  return {group < problem.batch && row_word < problem.words, group,
          (batch_quad - group * problem.quads) * kQuad, row_word};
}

// Adjacent threads load along k and store along m, and trade their words through shared memory in between.
__global__ void __launch_bounds__(kThreads) k_major(Problem problem, Tiles tiles) {
  await_earlier_kernels();
  __shared__ uint4 staged[kThreads + (1 << kMaxTileWordsLog2)];
  const int stride = tiles.quads() + 1;  // Odd, which spreads a tile's words over the banks.
  const int thread = threadIdx.x;

  int word = thread & (tiles.words() - 1);
  int quad = thread >> tiles.words_log2;
  if (const Patch in = patch_in_tile(problem, tiles, quad, word); in.exists) {
    const int64_t k = in.word * kQuad;
    staged[word * stride + quad] = pack_across(problem.x, in.group * problem.mn + in.m, k,
                                               quad_count(problem.mn - in.m), quad_count(problem.k - k));
  }
  __syncthreads();

  word = (thread << tiles.words_log2) / kThreads;
  quad = thread & (tiles.quads() - 1);
  if (const Patch out = patch_in_tile(problem, tiles, quad, word); out.exists) {
    store_quad(problem.packed, out.group * problem.words + out.word, out.m, kQuad,
               staged[word * stride + quad]);
  }
}

// A small tensor takes little longer than one trip to memory, so every instruction on the way shows. This
// kernel takes only whole, aligned words, and needs no division and no barrier. Four lanes load adjacent
// words, and eight store adjacent pairs of rows.
struct SmallProblem {
  static constexpr int kTileWords = 16;
  static constexpr int kTileRows = 16;
  // On an H200, 1,024 full tiles reach 95% of copy, and 83% in k_major. 4,096 narrow ones reach 49%, and 79%.
  static constexpr int64_t kMaxBlocks = 1024;

  InputRows x;
  OutputRows packed;
  uint32_t mn;
  uint32_t words;
  bool admits_next;
};

__global__ void __launch_bounds__(kThreads) k_major_small(SmallProblem problem) {
  await_earlier_kernels();
  if (problem.admits_next) admit_next_kernel();
  const uint32_t m = blockIdx.x * SmallProblem::kTileRows + threadIdx.x % 32 / 4 * 2;
  const uint32_t word = blockIdx.y * SmallProblem::kTileWords + threadIdx.x / 32 * 4 + threadIdx.x % 4;
  if (m / kQuad * kQuad >= problem.mn || word >= problem.words) return;
  const uint8_t* from = problem.x.at<32>(blockIdx.z * problem.mn + m, word * kQuad);
  const uint4 upper = m < problem.mn ? detail::read<uint4>(from) : uint4{};
  const uint4 lower = m + 1 < problem.mn ? detail::read<uint4>(from + problem.x.pitch) : uint4{};
  detail::write(problem.packed.at<32>(blockIdx.z * problem.words + word, m),
                make_uint2(exponent_word(upper.x, upper.y, upper.z, upper.w),
                           exponent_word(lower.x, lower.y, lower.z, lower.w)));
}

lb_status run(const lb_pack_scales_args* given, lb_stream stream) {
  ArgumentCheck check("lb_pack_scales");
  const auto args = check.read(given);
  if (!args) return LB_INVALID_ARGUMENT;
  check.extent("batch", args->batch);
  check.extent("rows", args->rows);
  check.extent("cols", args->cols);
  check.option("major", args->major, LB_MAJOR_MN);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  const int64_t batch = args->batch;
  const int64_t mn = args->rows;
  const int64_t k = args->cols;
  const InputRows x = args->major == LB_MAJOR_K ? check.input("x", args->x, batch_rows(batch, mn), k, 32)
                                                : check.input("x", args->x, batch_rows(batch, k), mn, 32);
  const OutputRows packed = check.output("packed", args->packed, batch_rows(batch, ceil_div(k, kQuad)),
                                         ceil_div(mn, kQuad) * kQuad, 32);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  if (batch == 0 || mn == 0 || k == 0) return LB_OK;

  const Problem problem{x, packed, batch, mn, k};
  if (args->major == LB_MAJOR_MN) {
    return launch<mn_major>({ceil_div(batch * problem.words * problem.quads, kThreads), kThreads}, stream,
                            problem, Divider(problem.words));
  }
  const int64_t down = ceil_div(mn, SmallProblem::kTileRows);
  const int64_t across = ceil_div(problem.words, SmallProblem::kTileWords);
  if (k % kQuad == 0 && x.start_on(sizeof(uint4)) && packed.start_on(sizeof(uint2)) &&
      down * across * batch <= SmallProblem::kMaxBlocks) {
    const LaunchShape shape{.blocks = down,
                            .threads = kThreads,
                            .blocks_y = static_cast<int>(across),
                            .blocks_z = static_cast<int>(batch)};
    return launch<k_major_small>(
        shape, stream,
        SmallProblem{x, packed, static_cast<uint32_t>(mn), static_cast<uint32_t>(problem.words),
                     admits_next_kernel(shape)});
  }
  int words_log2 = 0;
  while (words_log2 < kMaxTileWordsLog2 && 1 << words_log2 < problem.words) ++words_log2;
  const Tiles tiles{words_log2, ceil_div(problem.words, 1 << words_log2)};
  return launch<k_major>({ceil_div(batch * problem.quads, tiles.quads()) * tiles.across, kThreads}, stream,
                         problem, tiles);
}

}  // namespace lb::ops::pack_scales

lb_status lb_pack_scales(const lb_pack_scales_args* args, lb_stream stream) {
  return lb::ops::pack_scales::run(args, stream);
}
