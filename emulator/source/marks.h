// What device_code.py puts into device functions.
#pragma once

#include <cstddef>
#include <type_traits>

#include "emulator.h"

namespace lb::emu {

// One call of a device function. It keeps the thread's path: see path.h. `loops` counts those of this
// function that enclose a statement, and statements are numbered in the order of the source.
class Frame {
 public:
  explicit Frame(unsigned function) noexcept;
  ~Frame();
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  void statement(unsigned loops, unsigned number) const noexcept;
  void loop(unsigned loops, unsigned number) const noexcept;

  // Around the right side of an assignment. It parts the load from the store, where the instrumentation does
  // not: in the copy of a struct, and under AddressSanitizer.
  template <class T>
  static T stored(T value) {
    before_store();
    return value;
  }

  // A loop's body. However it is left, what follows belongs to the next round.
  class Round {
   public:
    Round(const Frame& frame, unsigned loops) noexcept;
    ~Round();
    Round(const Round&) = delete;
    Round& operator=(const Round&) = delete;

   private:
    const Frame& frame_;
    unsigned loops_;
  };

 private:
  static void before_store() noexcept;

  std::size_t base_ = 0;
};

// `a << b` becomes `a << Shift() << b`, which needs no knowledge of where the operands begin and end.
struct Shift {};

template <class T>
struct Shifted {
  T value;
};

// A number may be a bit-field, and an object may have no copies.
template <class T, std::enable_if_t<!std::is_class_v<T>, int> = 0>
constexpr Shifted<T> operator<<(T value, Shift /*tag*/) {
  return {value};
}
template <class T, std::enable_if_t<std::is_class_v<std::remove_reference_t<T>>, int> = 0>
constexpr Shifted<T&> operator<<(T&& object, Shift /*tag*/) {
  return {object};
}

// NVIDIA's shifts clamp the count to the width. AMD's, like the host's, take it modulo the width.
template <bool Left, class T>
constexpr T shift(T value, unsigned count) {
  constexpr unsigned kBits = 8 * sizeof(T);
  if (count >= kBits && warpSize == 32) return Left ? 0 : value >> (kBits - 1) >> 1;
  count %= kBits;
  return Left ? static_cast<T>(static_cast<std::make_unsigned_t<T>>(value) << count) : value >> count;
}

template <class T, class Count>
inline constexpr bool kShiftsBits = std::is_integral_v<T> && std::is_integral_v<Count> && sizeof(T) <= 8;

template <class T, class Count>
constexpr decltype(auto) operator<<(Shifted<T> left, Count count) {
  if constexpr (kShiftsBits<T, Count>) {
    return shift<true>(+left.value, static_cast<unsigned>(count));
  } else {
    return left.value << count;
  }
}

template <class T, class Count>
constexpr decltype(auto) operator>>(Shifted<T> left, Count count) {
  if constexpr (kShiftsBits<T, Count>) {
    return shift<false>(+left.value, static_cast<unsigned>(count));
  } else {
    return left.value >> count;
  }
}

}  // namespace lb::emu
