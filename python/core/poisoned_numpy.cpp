// An allocator for NumPy's data (NEP 49) that fills new memory. Replacing np.empty instead would miss
// compiled callers, and break those that know the function by its identity, as Numba does.
#include <cstdlib>
#include <cstring>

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

struct Filling {
  int poison = 0;
  std::size_t most_bytes = 0;
};

void* allocate(void* context, std::size_t bytes) {
  const Filling& filling = *static_cast<Filling*>(context);
  void* memory = std::malloc(bytes);
  if (memory != nullptr && bytes <= filling.most_bytes) std::memset(memory, filling.poison, bytes);
  return memory;
}

void poison_numpy(const nb::capsule& array_api, int poison, std::size_t most_bytes) {
  static Filling filling;
  static Handler handler{"lastbit",
                         1,
                         &filling,
                         allocate,
                         [](void*, std::size_t count, std::size_t each) { return std::calloc(count, each); },
                         [](void*, void* memory, std::size_t bytes) { return std::realloc(memory, bytes); },
                         [](void*, void* memory, std::size_t) { std::free(memory); }};
  filling = {poison, most_bytes};
  using SetHandler = PyObject* (*)(PyObject*);
  const auto set_handler =
      reinterpret_cast<SetHandler>(static_cast<void**>(array_api.data())[kSetHandlerSlot]);
  if (!nb::steal(set_handler(nb::capsule(&handler, "mem_handler").ptr()))) throw nb::python_error();
}

}  // namespace

void bind_poisoned_numpy(nb::module_& module) { module.def("poison_numpy", poison_numpy); }

}  // namespace lastbit::python
