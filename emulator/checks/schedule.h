// What a schedule decides. 0 runs things forwards, and 1 backwards; each later pair is a seeded order and its
// reverse.
#pragma once

#include <cstdint>
#include <numeric>

namespace lb::emu {

// The `step`th of `count` things to run: a permutation of 0..count-1.
class Order {
 public:
  Order(std::uint64_t schedule, std::uint64_t count) : count_(count), reversed_(schedule % 2 == 1) {
    const std::uint64_t mixed = schedule / 2 * 0x9E3779B97F4A7C15ULL;
    start_ = (mixed >> 40) % count;
    stride_ = 1 + (mixed >> 16 & 0xFFFF) % count;
    while (std::gcd(stride_, count) != 1) ++stride_;
  }

  std::uint64_t operator[](std::uint64_t step) const {
    return (start_ + (reversed_ ? count_ - 1 - step : step) * stride_) % count_;
  }

 private:
  std::uint64_t count_;
  std::uint64_t start_;
  std::uint64_t stride_;
  bool reversed_;
};

// Every byte of a value that a GPU leaves undefined. As floats these are NaN and a huge number, so that
// neither a sum nor a maximum can hide them.
constexpr std::uint8_t junk_byte(std::uint64_t schedule) { return schedule % 2 == 0 ? 0xFF : 0x7B; }

}  // namespace lb::emu
