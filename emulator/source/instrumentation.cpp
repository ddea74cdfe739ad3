// Kernels are compiled with -fsanitize=thread, which makes the compiler call a function before each access
// to memory. These stand in for ThreadSanitizer's own, whose library is not linked.
#include <cstring>

#include "bounds.h"
#include "shared_memory.h"

namespace lb::emu {
namespace {

__attribute__((always_inline)) inline void on_read(const void* address, std::size_t bytes) {
  if (is_shared(address)) {
    access_shared(address, bytes, Use::read, __builtin_return_address(0));
  } else if (bytes > 16 || (bytes > 0 && may_be_outside(address))) {
    check_read(address, bytes, __builtin_return_address(0));
  }
}

__attribute__((always_inline)) inline void on_write(const void* address, std::size_t bytes) {
  if (is_shared(address)) access_shared(address, bytes, Use::write, __builtin_return_address(0));
}

}  // namespace

#define LB_ACCESSES(bytes)                                                      \
  void __tsan_read##bytes(void* address) { on_read(address, bytes); }           \
  void __tsan_write##bytes(void* address) { on_write(address, bytes); }         \
  void __tsan_unaligned_read##bytes(void* address) { on_read(address, bytes); } \
  void __tsan_unaligned_write##bytes(void* address) { on_write(address, bytes); }

// GCC also turns the host code's C++ atomics into calls. They are only passed on.
#define LB_UPDATE(bits, T, name, builtin)                    \
  T __tsan_atomic##bits##_##name(T* address, T value, int) { \
    return builtin(address, value, __ATOMIC_SEQ_CST);        \
  }
#define LB_COMPARE(bits, T, strength)                                                                        \
  bool __tsan_atomic##bits##_compare_exchange_##strength(T* address, T* expected, T value, int, int) {       \
    return __atomic_compare_exchange_n(address, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
  }
#define LB_ATOMICS(bits, T)                                                                                  \
  T __tsan_atomic##bits##_load(const T* address, int) { return __atomic_load_n(address, __ATOMIC_SEQ_CST); } \
  void __tsan_atomic##bits##_store(T* address, T value, int) {                                               \
    __atomic_store_n(address, value, __ATOMIC_SEQ_CST);                                                      \
  }                                                                                                          \
  LB_UPDATE(bits, T, exchange, __atomic_exchange_n)                                                          \
  LB_UPDATE(bits, T, fetch_add, __atomic_fetch_add)                                                          \
  LB_UPDATE(bits, T, fetch_sub, __atomic_fetch_sub)                                                          \
  LB_UPDATE(bits, T, fetch_and, __atomic_fetch_and)                                                          \
  LB_UPDATE(bits, T, fetch_or, __atomic_fetch_or)                                                            \
  LB_UPDATE(bits, T, fetch_xor, __atomic_fetch_xor)                                                          \
  LB_COMPARE(bits, T, strong)                                                                                \
  LB_COMPARE(bits, T, weak)

extern "C" {

LB_ACCESSES(1)
LB_ACCESSES(2)
LB_ACCESSES(4)
LB_ACCESSES(8)
LB_ACCESSES(16)
void __tsan_read_range(void* address, std::size_t bytes) { on_read(address, bytes); }
void __tsan_write_range(void* address, std::size_t bytes) { on_write(address, bytes); }

// Clang copies vectors and structs with these.
void* __tsan_memmove(void* to, const void* from, std::size_t bytes) {
  on_read(from, bytes);
  on_write(to, bytes);
  return std::memmove(to, from, bytes);
}
void* __tsan_memcpy(void* to, const void* from, std::size_t bytes) __attribute__((alias("__tsan_memmove")));
void* __tsan_memset(void* to, int value, std::size_t bytes) {
  on_write(to, bytes);
  return std::memset(to, value, bytes);
}

LB_ATOMICS(8, std::uint8_t)
LB_ATOMICS(16, std::uint16_t)
LB_ATOMICS(32, std::uint32_t)
LB_ATOMICS(64, std::uint64_t)
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void*) {}
void __tsan_vptr_update(void*, void*) {}

}  // extern "C"

}  // namespace lb::emu
