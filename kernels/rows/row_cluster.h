// Clusters: blocks that run at the same time and can write to each other's shared memory, so that together
// they can hold a row that is too long for one. NVIDIA's GPUs have them from sm_90. Everywhere else, the
// emulator included, a cluster is one block.
#pragma once

#include <type_traits>

#include "kernels/rows/row_passes.h"

namespace lb::row_passes {

inline constexpr int kMostClusterBlocks = 16;

#if LB_LAUNCH_ATTRIBUTES && LB_PTX_ARCH >= 900

// Where a block receives one value from each block of its cluster, once. Its barrier counts the bytes that
// have come. On an H200, 4096x32768 in bf16 ran at 84% of a copy's speed so, and at 72% with barrier.cluster.
template <class Value>
struct Inbox {
  uint64_t barrier;
  Value from[kMostClusterBlocks];

  LB_DEVICE static Inbox& own() {
    __shared__ Inbox inbox;
    return inbox;
  }

  LB_DEVICE void open(int senders) {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1;"
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
        "fence.mbarrier_init.release.cluster;"
        :
        : "r"(address(&barrier)), "r"(senders * static_cast<int>(sizeof(Value)))
        : "memory");
  }

  LB_DEVICE void send(int sender, int receiver, Value value) {
    const uint32_t slot = address_in(receiver, &from[sender]);
    const uint32_t counter = address_in(receiver, &barrier);
    if constexpr (sizeof(Value) == 4) {
      asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];"
                   :
                   : "r"(slot), "f"(value), "r"(counter)
                   : "memory");
    } else {
      asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];"
                   :
                   : "r"(slot), "l"(value), "r"(counter)
                   : "memory");
    }
  }

  // The values come from other blocks, so the default scope, of one block, would not make them visible.
  LB_DEVICE bool is_full() const {
    uint32_t full;
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], 0;"
        " selp.u32 %0, 1, 0, p; }"
        : "=r"(full)
        : "r"(address(&barrier))
        : "memory");
    return full != 0;
  }

 private:
  LB_DEVICE static uint32_t address(const void* shared) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  }
  LB_DEVICE static uint32_t address_in(int block, const void* shared) {
    uint32_t remote;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(address(shared)), "r"(block));
    return remote;
  }
};

// Every thread calls this first, and then reduce_cluster once for Peak and once for Sum, in that order.
LB_DEVICE void open_cluster(int blocks) {
  if (blocks == 1) return;
  if (threadIdx.x == 0) {
    Inbox<Peak::Value>::own().open(blocks);
    Inbox<Sum::Value>::own().open(blocks);
  }
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" : : : "memory");
}

template <class Reduction>
LB_DEVICE typename Reduction::Value reduce_cluster(typename Reduction::Value value, int blocks) {
  value = reduce_block<Reduction>(value);
  if (blocks == 1) return value;
  // Waits until every inbox is open, which by now it mostly is.
  if (std::is_same_v<Reduction, Peak>) asm volatile("barrier.cluster.wait.aligned;" : : : "memory");
  auto& inbox = Inbox<typename Reduction::Value>::own();
  if (threadIdx.x < blocks) inbox.send(blockIdx.x & (blocks - 1), threadIdx.x, value);
  __syncwarp();
  while (!inbox.is_full()) {
  }
  const int lane = threadIdx.x % kMinWarpSize;
  return reduce_32_lanes<Reduction>(lane < blocks ? inbox.from[lane] : Reduction::none());
}

#else

LB_DEVICE void open_cluster(int /*blocks*/) {}

template <class Reduction>
LB_DEVICE typename Reduction::Value reduce_cluster(typename Reduction::Value value, int /*blocks*/) {
  return reduce_block<Reduction>(value);
}

#endif

// How many of this kernel's blocks, of up to so many threads, can form a cluster in this stream.
template <auto Kernel>
int most_cluster_blocks([[maybe_unused]] int threads, [[maybe_unused]] lb_stream stream) {
#if LB_LAUNCH_ATTRIBUTES
  return lesser(lb::detail::largest_cluster(reinterpret_cast<const void*>(Kernel),
                                            {kMostClusterBlocks, threads}, stream),
                kMostClusterBlocks);
#else
  return 1;
#endif
}

}  // namespace lb::row_passes
