// Just enough around CUB's collectives to launch them. A block of 128 threads takes 512 elements.
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

constexpr int kThreads = 128;
constexpr int kItems = 4;

template <class Work>
__device__ void on_tile(const float* x, float* y, Work work) {
  using Load = cub::BlockLoad<float, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store = cub::BlockStore<float, kThreads, kItems, cub::BLOCK_STORE_TRANSPOSE>;
  __shared__ typename Load::TempStorage loading;
  __shared__ typename Store::TempStorage storing;
  float items[kItems];
  Load(loading).Load(x + blockIdx.x * kThreads * kItems, items);
  work(items);
  Store(storing).Store(y + blockIdx.x * kThreads * kItems, items);
}

__global__ void block_reduce(const float* x, float* y) {
  using Reduce = cub::BlockReduce<float, kThreads>;
  __shared__ Reduce::TempStorage storage;
  on_tile(x, y, [&](float(&items)[kItems]) {
    const float sum = Reduce(storage).Sum(items);
    if (threadIdx.x == 0) items[0] = sum;
  });
}

__global__ void block_scan(const float* x, float* y) {
  using Scan = cub::BlockScan<float, kThreads>;
  __shared__ Scan::TempStorage storage;
  on_tile(x, y, [&](float(&items)[kItems]) { Scan(storage).InclusiveSum(items, items); });
}

__global__ void block_radix_sort(const float* x, float* y) {
  using Sort = cub::BlockRadixSort<float, kThreads, kItems>;
  __shared__ Sort::TempStorage storage;
  on_tile(x, y, [&](float(&items)[kItems]) { Sort(storage).Sort(items); });
}

__global__ void block_merge_sort(const float* x, float* y) {
  using Sort = cub::BlockMergeSort<float, kThreads, kItems>;
  __shared__ Sort::TempStorage storage;
  on_tile(x, y,
          [&](float(&items)[kItems]) { Sort(storage).Sort(items, [](float a, float b) { return a < b; }); });
}

__global__ void block_histogram(const float* x, float* y) {
  using Histogram = cub::BlockHistogram<unsigned char, kThreads, kItems, kThreads, cub::BLOCK_HISTO_ATOMIC>;
  __shared__ Histogram::TempStorage storage;
  __shared__ unsigned counts[kThreads];
  on_tile(x, y, [&](float(&items)[kItems]) {
    unsigned char bins[kItems];
    for (int i = 0; i < kItems; ++i) bins[i] = __float_as_uint(items[i]) >> 16 & (kThreads - 1);
    Histogram(storage).Histogram(bins, counts);
    __syncthreads();
    items[0] = static_cast<float>(counts[threadIdx.x]);
  });
}
