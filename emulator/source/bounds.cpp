#include "bounds.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "asan.h"
#include "block.h"

namespace lb::emu {
namespace {

// The harness's least guard, and more than it ever leaves between two tensors.
constexpr std::uintptr_t kMarginBytes = 256;
constexpr std::uintptr_t kNeighbourBytes = 40 << 10;
constexpr std::uintptr_t kWidestLoad = 16;

// Nothing may be read from `low` to `begin`, or from `end` to `high`.
struct Buffer {
  const char* name;
  std::uintptr_t begin;
  std::uintptr_t end;
  std::uintptr_t low = 0;
  std::uintptr_t high = 0;
  bool poison_before = false;
  bool poison_after = false;
};

constinit std::vector<Buffer> buffers;  // In the order of their addresses.

// NOLINTNEXTLINE(performance-no-int-to-ptr)
[[maybe_unused]] void* pointer(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

void set_filter(std::uintptr_t from, std::uintptr_t to, bool near) {
  for (std::uintptr_t line = (from - kWidestLoad) >> kFilterShift; line <= (to - 1) >> kFilterShift; ++line) {
    near_an_edge[line % kFilterLines] = near;
  }
}

void set_margins(const Buffer& buffer, bool raised) {
  set_filter(buffer.low, buffer.begin, raised);
  set_filter(buffer.end, buffer.high, raised);
  LB_IF_ASAN(const auto mark = raised ? __asan_poison_memory_region : __asan_unpoison_memory_region);
  LB_IF_ASAN(if (buffer.poison_before) mark(pointer(buffer.low), buffer.begin - buffer.low));
  LB_IF_ASAN(if (buffer.poison_after) mark(pointer(buffer.end), buffer.high - buffer.end));
}

// An allocation that ends with its tensor has AddressSanitizer's own poison around it, which must stay.
bool is_unpoisoned([[maybe_unused]] std::uintptr_t from, [[maybe_unused]] std::uintptr_t to) {
  LB_IF_ASAN(if (__asan_region_is_poisoned(pointer(from), to - from) != nullptr) return false);
  return true;
}

}  // namespace

bool near_an_edge[kFilterLines];

void watch_buffer(const char* name, const void* data, std::size_t bytes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(data);
  buffers.insert(std::ranges::upper_bound(buffers, begin, {}, &Buffer::begin), {name, begin, begin + bytes});
}

void forget_buffer(const void* data) {
  const auto found = std::ranges::find(buffers, reinterpret_cast<std::uintptr_t>(data), &Buffer::begin);
  if (found != buffers.end()) buffers.erase(found);
}

void* allocate_buffer(std::size_t bytes) {
  void* memory = nullptr;
  if (bytes > PTRDIFF_MAX || posix_memalign(&memory, kMarginBytes, bytes + 2 * kMarginBytes) != 0)
    return nullptr;
  void* data = std::memset(static_cast<char*>(memory) + kMarginBytes, junk_byte(), bytes);
  watch_buffer("an allocation", data, bytes);
  return data;
}

void free_buffer(void* data) {
  if (data == nullptr) return;
  forget_buffer(data);
  std::free(static_cast<char*>(data) - kMarginBytes);
}

// Margins end on multiples of 8, which is as finely as AddressSanitizer can poison.
void raise_margins() {
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    Buffer& buffer = buffers[i];
    buffer.low = (buffer.begin - kMarginBytes + 7) / 8 * 8;
    buffer.high = (buffer.end + kMarginBytes) / 8 * 8;
    if (i > 0 && buffer.begin < buffers[i - 1].end + kNeighbourBytes) {
      const std::uintptr_t middle = (buffers[i - 1].end + buffer.begin) / 16 * 8;
      buffer.low = std::min(middle, buffer.begin);
      buffers[i - 1].high = std::max(middle, buffers[i - 1].end);
    }
  }
  for (Buffer& buffer : buffers) {
    buffer.poison_before = is_unpoisoned(buffer.low, buffer.begin);
    buffer.poison_after = is_unpoisoned(buffer.end, buffer.high);
  }
  for (const Buffer& buffer : buffers) set_margins(buffer, true);
}

void lower_margins() {
  for (const Buffer& buffer : buffers) set_margins(buffer, false);
}

void check_read(const void* address, std::size_t bytes, const void* instruction) {
  if (running_thread < 0) return;
  const auto first = reinterpret_cast<std::uintptr_t>(address);
  const std::uintptr_t end = first + bytes;
  for (const Buffer& buffer : buffers) {
    if (first >= buffer.high || end <= buffer.low) continue;
    if (first >= buffer.begin && end <= buffer.end) return;
    raise_finding(describe_outside(buffer.name, buffer.begin, buffer.end,
                                   describe_thread(running_thread, instruction), Use::read, first, bytes));
  }
}

}  // namespace lb::emu
