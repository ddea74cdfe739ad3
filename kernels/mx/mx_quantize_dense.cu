// mx_quantize for its most common call: bf16 to e4m3 along rows and nothing else, in whole blocks with no gap
// in any tensor. The matrix is then one run of strips, and a thread's index is all that it needs to know.
#include "kernels/common/strip.h"
#include "kernels/mx/mx_quantize.h"

namespace lb::ops::mx_quantize {

// On an H200, 512 lose half a point of copy.
constexpr int kDenseThreads = 1024;

struct DenseRun {
  const uint8_t* x;
  uint8_t* q;
  uint8_t* scales;
  uint32_t strips;
  MxScaler scaler;
};

__global__ void __launch_bounds__(kDenseThreads, 2) dense_run(DenseRun run) {
  await_earlier_kernels();
  const uint32_t strip = blockIdx.x * kDenseThreads + threadIdx.x;
  // Lanes past the end stay for the shuffle, and read the last strip meanwhile.
  const uint8_t* x = run.x + uint64_t{lesser(strip, run.strips - 1)} * (2 * kStrip);
  const Strip<16> w{{detail::load_vectors<16>(x), detail::load_vectors<16>(x + 2 * kChunk)}};
  const uint32_t amax = largest_magnitude<Bf16>(w.chunk, run.scaler.skips_nan());
  const uint32_t scale = run.scaler.scale(greater(amax, shuffle_xor(amax, 1)));
  if (strip >= run.strips) return;

  const auto codes = [&](const Packed<16>& chunk) {
    Floats values;
    Bf16{}.unpack(chunk, values);
    return mx_codes(ByteFloat{Encoder(LB_E4M3, true)}, values, run.scaler.multiplier(scale));
  };
  store_whole_strip<8>(run.q + uint64_t{strip} * kStrip, {{codes(w.chunk[0]), codes(w.chunk[1])}});
  if (strip % 2 == 0) run.scales[strip / 2] = static_cast<uint8_t>(scale);
}

bool suits_dense_run(const Problem& problem, lb_format dtype) {
  const Quantized& out = problem.by_rows;
  const int64_t cols = problem.cols;
  return dtype == LB_BF16 && problem.encoder.format.id == LB_E4M3 && problem.amax == nullptr &&
         problem.noop == nullptr && cols % kMxBlock == 0 && problem.rows * cols / kStrip <= INT32_MAX &&
         problem.x.pitch == 2 * cols && problem.x.start_on(16) && out.q.pitch == cols && out.q.start_on(16) &&
         !out.map.swizzled() && out.scales.pitch == cols / kMxBlock;
}

lb_status launch_dense_run(const Problem& problem, lb_stream stream) {
  const DenseRun run{problem.x.data, problem.by_rows.q.data, problem.by_rows.scales.data,
                     static_cast<uint32_t>(problem.rows * problem.cols / kStrip), problem.scaler};
  return launch<dense_run>({ceil_div(run.strips, kDenseThreads), kDenseThreads}, stream, run);
}

}  // namespace lb::ops::mx_quantize
