#include "harness/base/zeroed_array.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <new>

namespace lastbit {

void* allocate_zeroed(std::size_t count, std::size_t bytes_each) {
  void* const memory = std::calloc(std::max<std::size_t>(count, 1), bytes_each);
  if (memory == nullptr) throw std::bad_alloc();
  // Faults on small pages cost more than a reference's arithmetic does.
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  void* start = memory;
  std::size_t bytes = count * bytes_each;
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return memory;
}

}  // namespace lastbit
