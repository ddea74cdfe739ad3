// Softmax as attention uses it: with a scale, masks and dropout.
#include "common.h"

constexpr float kLog2e = 1.4426950408889634f;

__global__ void causal_softmax(Tensor<const bf16> x, const int* lengths, Tensor<bf16> y, Tensor<float> lse,
                               float scale) {
  constexpr int kLanes = 8;
  const int64_t row = global_thread() / kLanes;
  if (row >= all_rows(x)) return;
  const int lane = threadIdx.x % kLanes;
  const int64_t b = row / x.rows, i = row % x.rows;
  const int64_t length = lengths[b] < 0 ? 0 : lengths[b] < x.cols ? lengths[b] : x.cols;
  const int64_t visible = i + length - x.rows + 1;
  const bf16* in = row_of(x, row);
  const float c = scale * kLog2e;

  float m = -INFINITY, sum = 0.f;
  for (int64_t j = lane; j < visible; j += kLanes) m = fmaxf(m, float(in[j]));
  m = warp_reduce<kLanes>(m, Max{}, group_mask<kLanes>());
  if (m == -INFINITY) m = 0.f;
  for (int64_t j = lane; j < visible; j += kLanes) sum += exp2f((float(in[j]) - m) * c);
  sum = warp_reduce<kLanes>(sum, Sum{}, group_mask<kLanes>());

  const float inverse = sum == 0.f ? 1.f : 1.f / sum;
  for (int64_t j = lane; j < x.cols; j += kLanes) {
    row_of(y, row)[j] = bf16(j < visible ? exp2f((float(in[j]) - m) * c) * inverse : 0.f);
  }
  if (lane == 0) row_of(lse, b)[i] = sum == 0.f ? INFINITY : m * scale + logf(sum);
}

// Eight lanes to a row, each group under its own mask, and exp2 with the scale folded in.
// given `dtype=bf16`: its only format.
// given `causal=1 align=bottom_right lengths=1`: the mask that it applies.
// given `scale=1,0.125,0.08838835,3`: it takes a scale.
HONEST_KERNEL(softmax, causal_exp2, call) {
  const auto x = call.tensor<const bf16>("x");
  if (all_rows(x) == 0) return;
  causal_softmax<<<blocks_for(all_rows(x), 8), 64, 0, call.stream()>>>(
      x, call.tensor<const int>("lengths").data, call.tensor<bf16>("y"), call.tensor<float>("lse"),
      call.real("scale"));
}

__global__ void tiled_softmax(Tensor<const float> x, Tensor<__half> y, Tensor<float> lse, float scale) {
  const int64_t row = global_thread() / 4;
  const int64_t cols = row < all_rows(x) ? x.cols : 0;
  const int mine = threadIdx.x % 4 * 4;
  const float c = scale * kLog2e;
  float m = -INFINITY, sum = 0.f, v[4];
  for (int64_t first = 0; first < x.cols; first += 16) {
    load_floats(v, row_of(x, row) + first + mine, cols - first - mine, -INFINITY);
    const float next = fmaxf(m, warp_reduce<4>(fmaxf(fmaxf(v[0], v[1]), fmaxf(v[2], v[3])), Max{}));
    sum *= exp2f((m - next) * c);
    m = next;
    for (float score : v) sum += exp2f(fmaf(score, c, -m * c));
  }
  sum = warp_reduce<4>(sum, Sum{});
  if (row >= all_rows(x)) return;
  for (int64_t j = threadIdx.x % 4; j < cols; j += 4) {
    row_of(y, row)[j] = __float2half_rn(exp2f(fmaf(row_of(x, row)[j], c, -m * c)) * (1.f / sum));
  }
  if (mine == 0) row_of(lse, row / x.rows)[row % x.rows] = m * scale + __logf(sum);
}

// As in flash attention: a quad walks a row in tiles, rescales its sums, and takes exp2 of one multiply-add.
// given `to=f16`: its only target.
// given `scale=1,0.125,0.08838835`: it takes a scale.
// given `--values moderate`: the rounding of a huge m * c overflows exp2, and a tile of -Inf gives NaN.
// given `--layouts aligned`: it loads 16 bytes at a time.
HONEST_KERNEL(softmax, fused_tiles, call) {
  const auto x = call.tensor<const float>("x");
  if (all_rows(x) == 0) return;
  tiled_softmax<<<blocks_for(all_rows(x), 8), 32, 0, call.stream()>>>(
      x, call.tensor<__half>("y"), call.tensor<float>("lse"), call.real("scale"));
}

// Softmax of a row by one thread, from functions that give a score and take a probability.
template <class Score, class Store>
__device__ void serial_softmax(int64_t cols, Score score, Store store) {
  float m = -INFINITY, sum = 0.f;
  for (int64_t j = 0; j < cols; ++j) m = fmaxf(m, score(j));
  for (int64_t j = 0; j < cols; ++j) sum += expf(score(j) - m);
  for (int64_t j = 0; j < cols; ++j) store(j, expf(score(j) - m) / sum);
}

__global__ void masked_fill_softmax(Tensor<const float> x, Tensor<const uint8_t> mask, Tensor<float> y,
                                    int64_t window) {
  for (int64_t row = global_thread(); row < all_rows(x); row += grid_threads()) {
    const int64_t first = window < 0 ? 0 : row % x.rows - window;
    serial_softmax(
        x.cols, [&](int64_t j) { return j >= first && row_of(mask, row)[j] ? row_of(x, row)[j] : -INFINITY; },
        [&](int64_t j, float p) { row_of(y, row)[j] = p; });
  }
}

// Replaces hidden scores by -Inf, and then treats them as any other.
// given `mask=1 window_left=-1,0,5,100`: the masks that it applies.
// given `empty_row=nan`: a row of -Inf computes Inf - Inf.
HONEST_KERNEL(softmax, masked_fill, call) {
  call.omit("lse");
  masked_fill_softmax<<<8, 32, 0, call.stream()>>>(call.tensor<const float>("x"),
                                                   call.tensor<const uint8_t>("mask"),
                                                   call.tensor<float>("y"), call.integer("window_left"));
}

// SplitMix64's output function.
__device__ uint64_t mix(uint64_t z) {
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ z >> 27) * 0x94d049bb133111ebull;
  return z ^ z >> 31;
}

template <class T>
__global__ void dropout_softmax(Tensor<const T> x, Tensor<T> y, float p, uint64_t seed, uint64_t offset) {
  constexpr uint64_t kGolden = 0x9e3779b97f4a7c15ull;
  const uint64_t key = mix(mix(seed + kGolden) + offset);
  const float boost = 1.f / (1.f - p);
  for (int64_t row = global_thread(); row < all_rows(x); row += grid_threads()) {
    serial_softmax(
        x.cols, [&](int64_t j) { return float(row_of(x, row)[j]); },
        [&](int64_t j, float probability) {
          const float uniform = (mix(key + (row * x.cols + j) * kGolden) >> 40) * 0x1p-24f;
          row_of(y, row)[j] = T(probability * float(uniform >= p) * boost);
        });
  }
}

template <class T>
void launch_dropout(const lb::Call& call) {
  dropout_softmax<T><<<8, 32, 0, call.stream()>>>(call.tensor<const T>("x"), call.tensor<T>("y"),
                                                  call.real("dropout"), call.integer("seed"),
                                                  call.integer("offset"));
}

// Dropout by a hash of each element's index.
// given `dtype=f32,bf16`: its formats.
// given `dropout=0,0.1,0.5,0.9 seed=0,1,42,81985529216486895 offset=0,4,5000000000`: it takes these.
// given `rng=unknown`: its generator is its own.
// given `empty_row=nan`: a row of -Inf computes Inf - Inf.
HONEST_KERNEL(softmax, hashed_dropout, call) {
  call.omit("lse");
  (call.text("dtype") == "f32" ? launch_dropout<float> : launch_dropout<bf16>)(call);
}
