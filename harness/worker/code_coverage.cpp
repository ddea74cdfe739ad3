#include "harness/worker/code_coverage.h"

#include <array>
#include <atomic>

namespace lastbit {
namespace {

// A call takes four bytes or more, so blocks collide only in a library of over 64 MB.
constexpr std::uint32_t kBlocks = 1 << 24;
constexpr std::uint32_t kMostInOneCall = 1 << 18;

std::uintptr_t origin = 0;
std::array<bool, kBlocks> seen;
std::array<std::uint32_t, kMostInOneCall> in_order;
std::atomic<std::uint32_t> count = 0;

}  // namespace

void start_coverage(const void* landmark) {
  take_coverage();
  origin = reinterpret_cast<std::uintptr_t>(landmark);
}

std::vector<std::uint32_t> take_coverage() {
  std::vector<std::uint32_t> blocks(in_order.begin(),
                                    in_order.begin() + std::min(count.exchange(0), kMostInOneCall));
  for (const std::uint32_t block : blocks) seen[block] = false;
  return blocks;
}

}  // namespace lastbit

extern "C" __attribute__((visibility("default"))) void __sanitizer_cov_trace_pc() {
  using namespace lastbit;
  const std::uint32_t block =
      (reinterpret_cast<std::uintptr_t>(__builtin_return_address(0)) - origin) / 4 % kBlocks;
  if (seen[block] || count >= kMostInOneCall) return;
  seen[block] = true;
  in_order[count++ % kMostInOneCall] = block;
}
