// docs/reference/ops/pack_scales.md. A small call takes little longer than one trip to memory, so threads
// find their places before they wait for earlier kernels.
#include "lastbit/kernels/pack_scales.h"

#include <bit>

#include "kernels/common/batches.h"
#include "kernels/pack_scales/scale_words.h"

namespace lb::ops::pack_scales {

constexpr int kMostTileWords = 16;

struct Problem {
  InputTensor x;
  OutputRows packed;
  int64_t batch;
  int64_t mn;
  int64_t k;
  bool admits_next = false;
  int64_t quads = ceil_div(mn, kWordScales);
  int64_t words = ceil_div(k, kWordScales);
  // With k adjacent, a block's tile has a patch for each thread, and is no wider than K needs. Its quads run
  // on from one matrix into the next, so that small matrices fill it too.
  int log2_words = std::bit_width<uint64_t>(lesser<int64_t>(words, kMostTileWords) - 1);
  int64_t across = ceil_div(words, 1 << log2_words);
  Divider by_quads{static_cast<uint64_t>(quads)};
  Divider by_words{static_cast<uint64_t>(words)};
  Divider by_across{static_cast<uint64_t>(across)};
};

// A patch of x, and the quad of `packed` that it becomes.
struct Places {
  int64_t matrix;
  int64_t m;
  int64_t word;
  int ms;  // How much of it exists.
  int ks;

  LB_DEVICE Places(const Problem& problem, int64_t in_matrix, int64_t quad, int64_t own_word)
      : matrix(in_matrix),
        m(quad * kWordScales),
        word(own_word),
        ms(matrix < problem.batch ? quad_count(problem.mn - m) : 0),
        ks(quad_count(problem.k - word * kWordScales)) {}

  LB_DEVICE ChunkPlace out(const Problem& problem) const {
    return {matrix * problem.words + word, m, ms > 0 && ks > 0 ? kWordScales : 0};
  }
};

// Both tensors run along m, so threads take the quads of `packed` in order.
template <bool Whole>
__global__ void __launch_bounds__(kPackThreads) mn_major(Problem problem) {
  const int64_t index = int64_t{blockIdx.x} * kPackThreads + threadIdx.x;
  const int64_t line = problem.by_quads.quotient(index);
  const int64_t matrix = problem.by_words.quotient(line);
  const Places at(problem, matrix, index - line * problem.quads, line - matrix * problem.words);
  await_earlier_kernels();
  if (problem.admits_next) admit_next_kernel();
  const Patch<Whole> patch(problem.x, {matrix * problem.k + at.word * kWordScales, at.m, at.ms}, at.ks);
  store_piece<Whole>(problem.packed, at.out(problem), patch.words(true));
}

// Adjacent threads load along k and store along m, and trade their words through shared memory in between.
template <bool Whole>
__global__ void __launch_bounds__(kPackThreads) k_major(Problem problem) {
  __shared__ uint4 staged[kPackThreads + kMostTileWords];
  const int tile_quads = kPackThreads >> problem.log2_words;
  const int stride = tile_quads + 1;  // Odd, which spreads a tile's words over the banks.
  const uint32_t down = problem.by_across.small_quotient(blockIdx.x);
  const auto places = [&](int quad, int word) {
    const int64_t batch_quad = int64_t{down} * tile_quads + quad;
    const int64_t matrix = problem.by_quads.quotient(batch_quad);
    return Places(problem, matrix, batch_quad - matrix * problem.quads,
                  ((blockIdx.x - down * problem.across) << problem.log2_words) + word);
  };
  const int thread = threadIdx.x;
  int word = thread & ((1 << problem.log2_words) - 1);
  int quad = thread >> problem.log2_words;
  const Places in = places(quad, word);
  await_earlier_kernels();
  if (problem.admits_next) admit_next_kernel();
  const Patch<Whole> patch(problem.x, {in.matrix * problem.mn + in.m, in.word * kWordScales, in.ks}, in.ms);
  uint4& own = staged[word * stride + quad];
  word = (thread << problem.log2_words) / kPackThreads;
  quad = thread & (tile_quads - 1);
  const ChunkPlace out = places(quad, word).out(problem);
  const Quad words = patch.words(false);
  own = {words.word(0), words.word(1), words.word(2), words.word(3)};
  __syncthreads();
  const uint4 traded = staged[word * stride + quad];
  store_piece<Whole>(problem.packed, out, Quad{{{{traded.x, traded.y, traded.z, traded.w}}}});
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
  const InputTensor x = args->major == LB_MAJOR_K ? check.input("x", args->x, batch_rows(batch, mn), k, 32)
                                                  : check.input("x", args->x, batch_rows(batch, k), mn, 32);
  const OutputRows packed = check.output("packed", args->packed, batch_rows(batch, ceil_div(k, kWordScales)),
                                         ceil_div(mn, kWordScales) * kWordScales, 32);
  if (check.failed()) return LB_INVALID_ARGUMENT;
  if (batch == 0 || mn == 0 || k == 0) return LB_OK;

  Problem problem{x, packed, batch, mn, k};
  const bool by_k = args->major == LB_MAJOR_K;
  const LaunchShape shape{
      by_k ? ceil_div(batch * problem.quads, kPackThreads >> problem.log2_words) * problem.across
           : ceil_div(batch * problem.words * problem.quads, kPackThreads),
      kPackThreads};
  problem.admits_next = admits_next_kernel(shape);
  if (is_whole(x, 32, by_k ? k : mn, kWordScales) && packed.start_on(kVectorBytes))
    return by_k ? launch<k_major<true>>(shape, stream, problem)
                : launch<mn_major<true>>(shape, stream, problem);
  return by_k ? launch<k_major<false>>(shape, stream, problem)
              : launch<mn_major<false>>(shape, stream, problem);
}

}  // namespace lb::ops::pack_scales

lb_status lb_pack_scales(const lb_pack_scales_args* args, lb_stream stream) {
  return lb::ops::pack_scales::run(args, stream);
}
