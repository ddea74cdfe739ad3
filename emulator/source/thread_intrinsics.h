// Votes, reductions, fences and cache hints, from the few primitives of cuda.h.
#pragma once

#include "cuda.h"

namespace lb::emu {

// join(result, lane, value) for each lane of `mask` that has not left the kernel.
template <class Result, class T, class Join>
Result fold_lanes(Site site, std::uint64_t mask, T value, Result result, Join join) {
  for (std::uint64_t rest = ballot(site, mask, true); rest != 0; rest &= rest - 1) {
    const int lane = __builtin_ctzll(rest);
    result = join(result, lane, shuffle(site, mask, value, lane));
  }
  return result;
}

}  // namespace lb::emu

inline int __syncthreads_count(int vote, LB_EMULATOR_CALLER) {
  return lb::emu::block_barrier(site, vote != 0);
}
inline int __syncthreads_and(int vote, LB_EMULATOR_CALLER) {
  return lb::emu::block_barrier(site, vote == 0) == 0;
}
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned /*nanoseconds*/) {}
inline void __trap(LB_EMULATOR_CALLER) { lb::emu::raise_fault("trap: at %s:%d", site.file, site.line); }

inline lb::emu::LaneMask __activemask(LB_EMULATOR_CALLER) { return __ballot_sync({}, 1, site); }
inline int __any_sync(std::uint64_t mask, int vote, LB_EMULATOR_CALLER) {
  return __ballot_sync(mask, vote, site) != 0;
}
inline int __all_sync(std::uint64_t mask, int vote, LB_EMULATOR_CALLER) {
  return __ballot_sync(mask, vote == 0, site) == 0;
}

template <class T>
lb::emu::LaneMask __match_any_sync(std::uint64_t mask, T value, LB_EMULATOR_CALLER) {
  using lb::emu::LaneMask;
  return lb::emu::fold_lanes(site, mask, value, LaneMask{0}, [&](LaneMask same, int lane, T other) {
    return same | LaneMask{std::memcmp(&value, &other, sizeof(T)) == 0} << lane;
  });
}

#define LB_EMULATOR_REDUCTION(name, start, result)                                                 \
  template <class T>                                                                               \
  T __reduce_##name##_sync(std::uint64_t mask, T value, LB_EMULATOR_CALLER) {                      \
    return lb::emu::fold_lanes(site, mask, value, T{start}, [](T a, int, T b) { return result; }); \
  }

LB_EMULATOR_REDUCTION(add, 0, lb::emu::wrapping_sum(a, b))
LB_EMULATOR_REDUCTION(min, value, b < a ? b : a)
LB_EMULATOR_REDUCTION(max, value, a < b ? b : a)
LB_EMULATOR_REDUCTION(and, value, (a & b))
LB_EMULATOR_REDUCTION(or, 0, a | b)
LB_EMULATOR_REDUCTION(xor, 0, a ^ b)
#undef LB_EMULATOR_REDUCTION

#define LB_EMULATOR_LOAD(name) \
  template <class T>           \
  T name(const T* address) {   \
    return *address;           \
  }
#define LB_EMULATOR_STORE(name)                   \
  template <class T>                              \
  void name(T* address, lb::emu::Same<T> value) { \
    *address = value;                             \
  }

LB_EMULATOR_LOAD(__ldg)
LB_EMULATOR_LOAD(__ldca)
LB_EMULATOR_LOAD(__ldcg)
LB_EMULATOR_LOAD(__ldcs)
LB_EMULATOR_LOAD(__ldlu)
LB_EMULATOR_LOAD(__ldcv)
LB_EMULATOR_STORE(__stwb)
LB_EMULATOR_STORE(__stcg)
LB_EMULATOR_STORE(__stcs)
LB_EMULATOR_STORE(__stwt)
#undef LB_EMULATOR_LOAD
#undef LB_EMULATOR_STORE

#define atomicAdd_block atomicAdd
#define atomicMax_block atomicMax
#define atomicMin_block atomicMin
#define atomicExch_block atomicExch
#define atomicCAS_block atomicCAS
