// Each declaration gets a heap block of exactly its size, so that AddressSanitizer sees an overrun.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

#include "kernels/simt/emu/block.h"
#include "kernels/simt/emu/emulator.h"

namespace lb::emu {
namespace {

struct Allocation {
  const void* declaration;  // Null for the dynamic shared memory.
  std::byte* base;
  std::byte* data;
  std::size_t bytes;
};

std::vector<Allocation> allocations;
std::size_t total_bytes = 0;
std::uint8_t current_junk = 0;

void* allocate(const void* declaration, std::size_t bytes, std::size_t alignment) {
  // No better aligned than it was declared, so that a vector access which relies on luck is caught.
  const std::size_t skew = alignment < 16 ? alignment : 0;
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max<std::size_t>(alignment, 16), skew + bytes) != 0)
    throw std::bad_alloc();
  auto* base = static_cast<std::byte*>(memory);
  allocations.push_back({declaration, base, base + skew, bytes});
  std::memset(base + skew, current_junk, bytes);
  total_bytes += bytes;
  if (total_bytes > kMaxSharedBytes) {
    raise_fault("launch refused: the kernel uses at least %zu bytes of shared memory, and a GPU gives %zu",
                total_bytes, kMaxSharedBytes);
  }
  return base + skew;
}

}  // namespace

void begin_shared_memory(std::size_t dynamic_bytes) { allocate(nullptr, dynamic_bytes, 16); }

void refill_shared_memory(std::uint8_t junk) {
  current_junk = junk;
  for (const Allocation& allocation : allocations) std::memset(allocation.data, junk, allocation.bytes);
}

void end_shared_memory() {
  for (const Allocation& allocation : allocations) std::free(allocation.base);
  allocations.clear();
  total_bytes = 0;
}

void* static_shared(const void* declaration, std::size_t bytes, std::size_t alignment) {
  const auto found = std::ranges::find(allocations, declaration, &Allocation::declaration);
  return found != allocations.end() ? found->data : allocate(declaration, bytes, alignment);
}

void* dynamic_shared() { return allocations.front().data; }

}  // namespace lb::emu
