// Turns a lambda over one lane's values into a handler whose loop the compiler can vectorize.
#pragma once

#include <utility>

#include "warp.h"

namespace lb::ptx {

// As a lambda's first parameter, this receives what Decoder::set_mode() was given.
template <class T>
struct Mode : T {};

// A bit for each lane whose cell is negative.
inline Lanes sign_bits(const u32* cells) {
  Lanes lanes = 0;
#ifdef __AVX2__
  for (int first = 0; first < kLanes; first += 8) {
    float __attribute__((vector_size(32))) eight;
    std::memcpy(&eight, cells + first, sizeof eight);
    lanes |= static_cast<Lanes>(__builtin_ia32_movmskps256(eight)) << first;
  }
#else
  for (int lane = 0; lane < kLanes; ++lane) lanes |= cells[lane] >> 31 << lane;
#endif
  return lanes;
}

namespace detail {

// A narrow tensor, or the end of a row, keeps only the first few lanes busy.
inline constexpr int kNarrowLanes = 8;

template <class T>
struct Source {
  Source(const Warp& warp, const Instruction& instruction, int index)
      : cells(warp.lanes<Cell<T>>(instruction[index])) {}
  T operator[](int lane) const {
    if constexpr (std::is_floating_point_v<T>) return std::bit_cast<T>(cells[lane]);
    return static_cast<T>(cells[lane]);
  }
  const Cell<T>* cells;
};

template <>
struct Source<bool> {
  Source(const Warp& warp, const Instruction& instruction, int index)
      : lanes(warp.predicate(instruction[index])) {}
  bool operator[](int lane) const { return has_lane(lanes, lane); }
  Lanes lanes;
};

template <class T>
struct Source<Mode<T>> {
  Source(const Warp&, const Instruction& instruction, int) : mode{instruction.mode_as<T>()} {}
  Mode<T> operator[](int) const { return mode; }
  Mode<T> mode;
};

template <class T>
inline constexpr bool kIsMode = false;
template <class T>
inline constexpr bool kIsMode<Mode<T>> = true;

template <class T>
Cell<T> to_cell(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? ~u32{0} : 0;
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<Cell<T>>(value);
  } else {
    return static_cast<std::make_unsigned_t<T>>(value);
  }
}

template <bool kSparse, class F, class R, class Indices, class... A>
struct Loop;

template <bool kSparse, class F, class R, int... kIndex, class... A>
struct Loop<kSparse, F, R, std::integer_sequence<int, kIndex...>, A...> {
  static void over(Warp& warp, const Operand& destination, Lanes active, Source<A>... sources) {
    if constexpr (kSparse && !std::is_same_v<R, bool>) {
      Cell<R>* into = warp.lanes<Cell<R>>(destination);
      for_each_lane(active, [&](int lane) { into[lane] = to_cell<R>(F{}(sources[lane]...)); });
    } else if (!std::is_same_v<R, bool> && active < lane_bit(kNarrowLanes)) {
      alignas(32) Cell<R> results[kNarrowLanes];
      for (int lane = 0; lane < kNarrowLanes; ++lane) results[lane] = to_cell<R>(F{}(sources[lane]...));
      Cell<R>* into = warp.lanes<Cell<R>>(destination);
      Vectors<Cell<R>, kNarrowLanes>::choose(into, active, results, into);
    } else {
      alignas(32) Cell<R> results[kLanes];
      for (int lane = 0; lane < kLanes; ++lane) results[lane] = to_cell<R>(F{}(sources[lane]...));
      if constexpr (std::is_same_v<R, bool>) {
        warp.write_predicate(destination, sign_bits(results), active);
      } else {
        warp.write(destination, results, active);
      }
    }
  }

  __attribute__((flatten)) static void run(Warp& warp, const Instruction& instruction, Lanes active) {
    constexpr int kFirst = (kIsMode<A> || ...) ? 0 : 1;
    over(warp, instruction[0], active, Source<A>(warp, instruction, kFirst + kIndex)...);
  }
};

template <bool kSparse, class F, class R, class... A>
Handler handler_of(R (F::*)(A...) const) {
  return Loop<kSparse, F, R, std::make_integer_sequence<int, sizeof...(A)>, A...>::run;
}

}  // namespace detail

// Operand 0 gets the result, and the next operands are the parameters: integers, float, double, or bool for
// a predicate. The lambda also runs on the junk of inactive lanes, so it must not trap.
template <class F>
Handler lanewise(F) {
  return detail::handler_of<false>(&F::operator());
}

// For slow scalar code: only the active lanes run.
template <class F>
Handler lane_by_lane(F) {
  return detail::handler_of<true>(&F::operator());
}

}  // namespace lb::ptx
