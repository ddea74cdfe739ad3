// CUDA's atomics. Threads switch only at barriers and shuffles, so a plain update is atomic.
#pragma once

#include "emulator.h"

namespace lb::emu {

template <class T>
using Same = typename std::enable_if<true, T>::type;

// Not instrumented, or the race detector would see a plain read and write.
template <class T>
__attribute__((no_sanitize("thread"), noinline)) T atomic(T* address, Use use, T value, T (*update)(T, T)) {
  note_atomic(address, sizeof(T), use, __builtin_return_address(0));
  const T old = *address;
  *address = update(old, value);
  return old;
}

template <class T>
__attribute__((no_sanitize("thread"), noinline)) T compare_and_swap(T* address, T expected, T value) {
  note_atomic(address, sizeof(T), Use::atomic_refinement, __builtin_return_address(0));
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

// A GPU's integers wrap.
template <class T>
T wrapping_sum(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));  // NOLINT
  } else {
    return a + b;
  }
}

}  // namespace lb::emu

#define LB_EMULATOR_ATOMIC(name, use, result)                                               \
  template <class T>                                                                        \
  T name(T* address, lb::emu::Same<T> operand) {                                            \
    return lb::emu::atomic<T>(address, lb::emu::Use::use, operand,                          \
                              []([[maybe_unused]] T old, T value) -> T { return result; }); \
  }

LB_EMULATOR_ATOMIC(atomicAdd, atomic_update, lb::emu::wrapping_sum(old, value))
LB_EMULATOR_ATOMIC(atomicSub, atomic_update, static_cast<std::uint64_t>(old) - value)
LB_EMULATOR_ATOMIC(atomicAnd, atomic_update, (old & value))
LB_EMULATOR_ATOMIC(atomicOr, atomic_update, old | value)
LB_EMULATOR_ATOMIC(atomicXor, atomic_update, old ^ value)
LB_EMULATOR_ATOMIC(atomicInc, atomic_update, old >= value ? 0 : old + 1)
LB_EMULATOR_ATOMIC(atomicDec, atomic_update, old == 0 || old > value ? value : old - 1)
LB_EMULATOR_ATOMIC(atomicExch, atomic_store, value)
LB_EMULATOR_ATOMIC(atomicMax, atomic_refinement, old < value ? value : old)
LB_EMULATOR_ATOMIC(atomicMin, atomic_refinement, value < old ? value : old)

#undef LB_EMULATOR_ATOMIC

template <class T>
T atomicCAS(T* address, lb::emu::Same<T> expected, lb::emu::Same<T> value) {
  return lb::emu::compare_and_swap(address, expected, value);
}
