// An allocator for NumPy's data (NEP 49) that fills new memory and puts guards around it. Replacing np.empty
// instead would miss compiled callers, and break those that know the function by its identity, as Numba does.
#include <nanobind/stl/optional.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "python/core/bindings.h"

namespace lastbit::python {
namespace {

// NumPy's PyDataMem_Handler, version 1, so that building needs no NumPy.
struct Handler {
  char name[127];
  std::uint8_t version;
  void* context;
  void* (*allocate)(void* context, std::size_t bytes);
  void* (*allocate_zeros)(void* context, std::size_t count, std::size_t bytes_each);
  void* (*reallocate)(void* context, void* memory, std::size_t bytes);
  void (*release)(void* context, void* memory, std::size_t bytes);
};

constexpr int kSetHandlerSlot = 304;  // Of PyDataMem_SetHandler in NumPy's C API, since 1.22.

// A block's address, its size, and the place of a changed byte of its guards, counted from that address.
using Guarded = std::tuple<std::uintptr_t, std::size_t, std::optional<int64_t>>;

class GuardedHeap {
 public:
  void use(std::uint8_t poison, std::size_t most_poisoned) {
    const std::lock_guard lock(mutex_);
    poison_ = poison;
    most_poisoned_ = most_poisoned;
  }

  void* allocate(std::size_t bytes, bool zeroed) {
    if (bytes > PTRDIFF_MAX) return nullptr;
    const std::size_t whole = bytes + 2 * kGuardBytes;
    auto* start = static_cast<std::uint8_t*>(zeroed ? std::calloc(whole, 1) : std::malloc(whole));
    if (start == nullptr) return nullptr;
    std::uint8_t* data = start + kGuardBytes;
    const std::lock_guard lock(mutex_);
    if (!zeroed && bytes <= most_poisoned_) std::memset(data, poison_, bytes);
    set_guards(data, blocks_[data] = {bytes, poison_});
    return data;
  }

  void* reallocate(void* memory, std::size_t bytes) {
    void* moved = allocate(bytes, false);
    if (moved == nullptr || memory == nullptr) return moved;
    std::unique_lock lock(mutex_);
    std::memcpy(moved, memory, std::min(bytes, blocks_.at(static_cast<std::uint8_t*>(memory)).bytes));
    lock.unlock();
    release(memory);
    return moved;
  }

  void release(void* memory) {
    if (memory == nullptr) return;
    auto* data = static_cast<std::uint8_t*>(memory);
    const std::lock_guard lock(mutex_);
    const Block block = blocks_.extract(data).mapped();
    // Its address may be another block's by the time that this is read.
    if (const auto place = changed_byte(data, block)) damaged_.emplace_back(0, block.bytes, place);
    std::free(data - kGuardBytes);
  }

  // The live blocks, and the damaged ones that were released since the last time. It mends the guards.
  std::vector<Guarded> inspect() {
    const std::lock_guard lock(mutex_);
    std::vector<Guarded> all = std::exchange(damaged_, {});
    for (const auto& [data, block] : blocks_) {
      const std::optional<int64_t> place = changed_byte(data, block);
      all.emplace_back(reinterpret_cast<std::uintptr_t>(data), block.bytes, place);
      if (place) set_guards(data, block);
    }
    return all;
  }

 private:
  static constexpr int64_t kGuardBytes = 1024;

  struct Block {
    std::size_t bytes;
    std::uint8_t poison;
  };

  static void set_guards(std::uint8_t* data, Block block) {
    std::memset(data - kGuardBytes, block.poison, kGuardBytes);
    std::memset(data + block.bytes, block.poison, kGuardBytes);
  }

  static std::optional<int64_t> changed_byte(const std::uint8_t* data, Block block) {
    for (const std::uint8_t* guard : {data + block.bytes, data - kGuardBytes}) {
      if (*guard == block.poison && std::memcmp(guard, guard + 1, kGuardBytes - 1) == 0) continue;
      return std::find_if(guard, guard + kGuardBytes,
                          [&](std::uint8_t byte) { return byte != block.poison; }) -
             data;
    }
    return std::nullopt;
  }

  std::mutex mutex_;  // NumPy may allocate without the GIL.
  std::uint8_t poison_ = 0;
  std::size_t most_poisoned_ = 0;
  std::unordered_map<std::uint8_t*, Block> blocks_;
  std::vector<Guarded> damaged_;
};

// Never destroyed, since arrays may outlive it.
GuardedHeap& numpy_heap() {
  static auto* heap = new GuardedHeap;
  return *heap;
}

void poison_numpy(const nb::capsule& array_api, std::uint8_t poison, std::size_t most_bytes) {
  static Handler handler{
      "lastbit",
      1,
      nullptr,
      [](void*, std::size_t bytes) { return numpy_heap().allocate(bytes, false); },
      [](void*, std::size_t count, std::size_t each) { return numpy_heap().allocate(count * each, true); },
      [](void*, void* memory, std::size_t bytes) { return numpy_heap().reallocate(memory, bytes); },
      [](void*, void* memory, std::size_t) { numpy_heap().release(memory); }};
  numpy_heap().use(poison, most_bytes);
  using SetHandler = PyObject* (*)(PyObject*);
  const auto set_handler =
      reinterpret_cast<SetHandler>(static_cast<void**>(array_api.data())[kSetHandlerSlot]);
  if (!nb::steal(set_handler(nb::capsule(&handler, "mem_handler").ptr()))) throw nb::python_error();
}

}  // namespace

void bind_poisoned_numpy(nb::module_& module) {
  module.def("poison_numpy", poison_numpy);
  module.def("inspect_numpy_guards", [] { return numpy_heap().inspect(); });
}

}  // namespace lastbit::python
