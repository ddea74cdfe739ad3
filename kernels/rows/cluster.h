// Clusters: blocks that run at the same time and can write to each other's shared memory, so that together
// they can hold a row that is too long for one. NVIDIA's GPUs have them from sm_90. Everywhere else, the
// source emulator included, a cluster is one block.
#pragma once

#include "kernels/common/launch.h"
#include "kernels/common/per_device.h"
#include "lastbit/device/team.h"

namespace lb::cluster {

inline constexpr int kMostBlocks = 16;

#if LB_LAUNCH_ATTRIBUTES && LB_PTX_ARCH >= 900

LB_DEVICE uint32_t address(const void* shared) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(shared));
}

LB_DEVICE uint32_t address_in(uint32_t block, uint32_t own) {
  uint32_t remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(own), "r"(block));
  return remote;
}

// It counts the bytes that have come. On an H200, a softmax of 4096x32768 in bf16 ran at 84% of a copy's
// speed so, and at 72% with barrier.cluster.
LB_DEVICE uint32_t barrier(uint32_t turn) {
  __shared__ uint64_t barriers[2];
  return address(&barriers[turn % 2]);
}

// Every thread of a cluster of several blocks calls this first.
LB_DEVICE void open() {
  if (threadIdx.x == 0) {
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1;"
        "mbarrier.init.shared::cta.b64 [%1], 1;"
        "fence.mbarrier_init.release.cluster;"
        :
        : "r"(barrier(0)), "r"(barrier(1))
        : "memory");
  }
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" : : : "memory");
}

// Every thread calls this before it sends anything in a turn, in which this block will get so many bytes.
LB_DEVICE void expect(uint32_t bytes, uint32_t turn) {
  // Waits until every block has opened, which by now it mostly has.
  if (turn == 0) asm volatile("barrier.cluster.wait.aligned;" : : : "memory");
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :
                 : "r"(barrier(turn)), "r"(bytes)
                 : "memory");
  }
}

// To the place in that block's shared memory which `to` has in this one's.
LB_DEVICE void send(uint32_t block, const uint32_t* to, uint32_t word, uint32_t turn) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
               :
               : "r"(address_in(block, address(to))), "r"(word), "r"(address_in(block, barrier(turn)))
               : "memory");
}

// The words come from other blocks, so the default scope, of one block, would not make them visible.
LB_DEVICE void receive(uint32_t turn) {
  __syncwarp();
  for (uint32_t full = 0; full == 0;) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], %2;"
        " selp.u32 %0, 1, 0, p; }"
        : "=r"(full)
        : "r"(barrier(turn)), "r"(turn / 2 % 2)
        : "memory");
  }
}

// Of what reduce_block() has just given each block. No block is then two turns ahead of any thread, so two
// inboxes are enough.
template <class Op>
LB_DEVICE typename Op::Value reduce(typename Op::Value value, uint32_t blocks, uint32_t turn) {
  __shared__ typename Op::Value inbox[2][kMostBlocks];
  expect(blocks * static_cast<uint32_t>(sizeof value), turn);
  if (threadIdx.x < blocks) {
    const auto* slot = reinterpret_cast<const uint32_t*>(&inbox[turn % 2][blockIdx.x & (blocks - 1)]);
    const detail::Words words(value);
#pragma unroll
    for (uint32_t i = 0; i < sizeof value / 4; ++i) send(threadIdx.x, slot + i, words.word[i], turn);
  }
  receive(turn);
  return reduce_array<Op>(inbox[turn % 2], blocks);
}

// In place of any reduce(): each block's `count` shared words go to row `rank` of every block's inbox.
LB_DEVICE void gather(const uint32_t* words, uint32_t count, uint32_t* inbox, uint32_t rank,
                      uint32_t blocks) {
  expect(blocks * count * 4, 0);
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < count * kMostBlocks; i += blockDim.x) {
    const uint32_t word = i / kMostBlocks;
    if (i % kMostBlocks < blocks) send(i % kMostBlocks, inbox + rank * count + word, words[word], 0);
  }
  receive(0);
}

#else

LB_DEVICE void open() {}
LB_DEVICE void gather(const uint32_t*, uint32_t, uint32_t*, uint32_t, uint32_t) {}

template <class Op>
LB_DEVICE typename Op::Value reduce(typename Op::Value value, uint32_t /*blocks*/, uint32_t /*turn*/) {
  return value;
}

#endif

// How many of this kernel's blocks, of up to so many threads, can form a cluster in this stream. Asking takes
// the host 4 us. So if the caller can recover from kClusterRefused, a GPU that once had room for the largest
// is taken at its word. But not in a capture, which a refusal would spoil.
template <auto Kernel>
int most_blocks([[maybe_unused]] int threads, [[maybe_unused]] lb_stream stream,
                [[maybe_unused]] bool may_guess) {
#if LB_LAUNCH_ATTRIBUTES
  const auto ask = [&] {
    const auto* kernel = reinterpret_cast<const void*>(Kernel);
    return lesser(detail::largest_cluster(kernel, {kMostBlocks, threads}, stream), kMostBlocks);
  };
  static PerDeviceFlag had_room;
  int device = 0;
  auto capture = cudaStreamCaptureStatusActive;
  const bool guesses = may_guess && cudaGetDevice(&device) == cudaSuccess &&
                       cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &capture) == cudaSuccess &&
                       capture == cudaStreamCaptureStatusNone &&
                       had_room.get(device, [&] { return ask() == kMostBlocks; });
  return guesses ? kMostBlocks : ask();
#else
  return 1;
#endif
}

}  // namespace lb::cluster
