#include "harness/worker/large_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "harness/base/text.h"

namespace lastbit {
namespace {

// Farther than a signed 32-bit count of 4-byte elements reaches.
constexpr int64_t kFenceBytes = int64_t{1} << 34;
// Each piece costs two of the 65,530 mappings that Linux allows a process.
constexpr int64_t kMostFencedPieces = 20'000;
// A kernel on the host would take minutes over more, and its outputs would fill the memory.
constexpr int64_t kMostHostBytes = int64_t{1} << 29;

// From the guard's first byte, which is aligned, to the first element.
int64_t lead_of(const Invocation& invocation, const LargeTensor& large_tensor) {
  const Placement& place = invocation.tensors[large_tensor.tensor];
  return place.begin - place.guard_begin;
}

void open_pages(std::uint8_t* first, int64_t bytes) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  const auto skew = static_cast<int64_t>(reinterpret_cast<std::uintptr_t>(first) % page);
  if (mprotect(first - skew, skew + bytes, PROT_READ | PROT_WRITE) != 0) throw NoRoom(kTooLittleMemory);
}

}  // namespace

std::vector<std::uint8_t*> LargeMemory::on_device(const Device& device, const Invocation& invocation) {
  std::vector<int64_t> offsets;
  int64_t total = 0;
  for (const LargeTensor& large_tensor : invocation.large_tensors) {
    offsets.push_back(total + lead_of(invocation, large_tensor));
    total = round_up(offsets.back() + large_tensor.bytes, 256);
  }
  std::uint8_t* memory = nullptr;
  try {
    memory = device_memory_.at_least(device, total);
  } catch (const Error&) {
    throw NoRoom(kTooLittleMemory);
  }
  std::vector<std::uint8_t*> firsts;
  for (const LargeTensor& large_tensor : invocation.large_tensors) {
    firsts.push_back(memory + offsets[firsts.size()]);
    if (large_tensor.has_more_elements && large_tensor.is_read)
      device.zero(firsts.back(), large_tensor.bytes);
  }
  return firsts;
}

std::vector<std::uint8_t*> LargeMemory::on_host(const Invocation& invocation) {
  int64_t piece_count = 0;
  for (const LargeTensor& large_tensor : invocation.large_tensors) {
    for (const Pieces& pieces : large_tensor.pieces) piece_count += pieces.count;
    if (large_tensor.has_more_elements && large_tensor.bytes > kMostHostBytes)
      throw NoRoom("a call with this many elements needs a device");
  }
  std::vector<std::uint8_t*> firsts;
  for (const LargeTensor& large_tensor : invocation.large_tensors) {
    const int64_t lead = lead_of(invocation, large_tensor);
    const int64_t size = lead + large_tensor.bytes + 2 * kFenceBytes;
    void* mapping = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) throw NoRoom(kTooLittleMemory);
    mappings_.emplace_back(mapping, [size](void* owned) { munmap(owned, size); });
    std::uint8_t* first = firsts.emplace_back(static_cast<std::uint8_t*>(mapping) + kFenceBytes + lead);
    if (large_tensor.has_more_elements || piece_count > kMostFencedPieces) {
      madvise(mapping, size, MADV_NOHUGEPAGE);
      open_pages(first - lead, lead + large_tensor.bytes);
      continue;
    }
    for (const Pieces& pieces : large_tensor.pieces) {
      for (int64_t i = 0; i < pieces.count; ++i)
        open_pages(first + pieces.in_tensor + i * pieces.tensor_step, pieces.bytes);
    }
  }
  return firsts;
}

std::vector<std::uint8_t*> LargeMemory::lay_out(const Device& device, const Invocation& invocation,
                                                Arena arena, std::vector<Transfer>& transfers) {
  mappings_.clear();
  std::vector<std::uint8_t*> firsts = device.is_host() ? on_host(invocation) : on_device(device, invocation);
  auto first = firsts.begin();
  for (const LargeTensor& large_tensor : invocation.large_tensors) {
    for (const Pieces& pieces : large_tensor.pieces) {
      for (int64_t i = 0; i < pieces.count; ++i) {
        transfers.push_back({*first + pieces.in_tensor + i * pieces.tensor_step,
                             &arena[pieces.in_arena + i * pieces.arena_step], pieces.bytes});
      }
    }
    ++first;
  }
  return firsts;
}

}  // namespace lastbit
