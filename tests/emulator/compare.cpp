// compare host|gpu [BATCHES [GROUP]]: requires the emulator's CUDA headers to give the real ones' bits.
// 65536 batches are every 32-bit input.
#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#include "tests/emulator/sides.h"

namespace {

// A permutation that starts with the ties of f16 and bf16, and their neighbours.
uint32_t lower_half(uint32_t batch) {
  const uint32_t step = batch / 16 % 4096;
  return batch % 16 * 0x1000 + (step % 2 == 0 ? 4096 - step / 2 : (step + 1) / 2) % 4096;
}

uint64_t count_differences(Group group, bool on_gpu, uint32_t batches) {
  std::atomic<uint32_t> next = 0;
  std::atomic<uint64_t> differences = 0;
  const auto work = [&] {
    std::vector<uint64_t> emulated(kBatch);
    std::vector<uint64_t> real(kBatch);
    for (uint32_t batch = next++; batch < batches; batch = next++) {
      const uint32_t low = lower_half(batch);
      evaluate_emulated(group, low, emulated.data());
      if (!on_gpu) evaluate_on_host(group, low, real.data());
      if (on_gpu && !evaluate_on_gpu(group, low, real.data())) differences += kBatch;
      for (uint32_t i = 0; i < kBatch; ++i) {
        if (emulated[i] == real[i] || differences++ >= 4) continue;
        std::printf("  input %08x: emulated %016" PRIx64 ", real %016" PRIx64 "\n", i << 16 | low,
                    emulated[i], real[i]);
      }
    }
  };
  std::vector<std::thread> threads(std::max(std::thread::hardware_concurrency(), 1U));
  for (std::thread& thread : threads) thread = std::thread(work);
  for (std::thread& thread : threads) thread.join();
  return differences;
}

}  // namespace

int main(int argc, char** argv) {
  const bool on_gpu = argc > 1 && std::string(argv[1]) == "gpu";
  const uint32_t batches = argc > 2 ? std::stoul(argv[2]) : 48;
  const int first = argc > 3 ? std::stoi(argv[3]) : 0;
  const int end = argc > 3 ? first + 1 : static_cast<int>(on_gpu ? Group::end : Group::fma_16);
  if (std::vector<uint64_t> trial(kBatch); on_gpu && !evaluate_on_gpu(Group::narrowing, 0, trial.data())) {
    std::puts("skipped: there is no NVIDIA GPU");
    return 77;
  }
  uint64_t total = 0;
  for (int group = first; group < end; ++group) {
    const uint64_t differences = count_differences(static_cast<Group>(group), on_gpu, batches);
    std::printf("group %d: %" PRIu64 " of %" PRIu64 " inputs differ\n", group, differences,
                uint64_t{batches} * kBatch);
    total += differences;
  }
  return total == 0 ? 0 : 1;
}
