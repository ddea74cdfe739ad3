// Randomness that is the same on every platform, which <random>'s distributions are not.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

namespace lastbit {

// SplitMix64 (Steele, Lea and Flood).
class Rng {
 public:
  explicit Rng(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9E3779B97F4A7C15ULL;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
    return z ^ z >> 31;
  }

  std::int64_t below(std::int64_t count) {
    return static_cast<std::int64_t>(static_cast<__uint128_t>(next()) * static_cast<std::uint64_t>(count) >>
                                     64);
  }
  int between(int least, int most) { return least + static_cast<int>(below(most - least + 1)); }
  bool one_in(std::int64_t count) { return below(count) == 0; }

  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

  // Close to a standard normal: the sum of six uniforms.
  double normal() {
    std::int64_t sum = 0;
    for (const std::uint64_t bits : {next(), next(), next()}) {
      sum += std::int64_t{static_cast<std::int32_t>(bits)} + static_cast<std::int32_t>(bits >> 32);
    }
    return static_cast<double>(sum) * (1.4142135623730951 / 4294967296.0);
  }

 private:
  std::uint64_t state_;
};

inline std::uint64_t hash(std::uint64_t seed, std::uint64_t value) {
  return Rng(Rng(seed).next() ^ value).next();
}

inline std::uint64_t hash(std::uint64_t seed, std::string_view bytes) {
  for (const char byte : bytes) seed = hash(seed, static_cast<std::uint8_t>(byte));
  return seed;
}

// Decisions read from a string of bytes, be it from libFuzzer, RapidCheck or a seed. Once the bytes run out,
// every decision is the simplest one: 0, or false.
class Choices {
 public:
  explicit Choices(std::span<const std::uint8_t> bytes) : bytes_(bytes) {}

  std::uint64_t bits(int byte_count) {
    std::uint64_t value = 0;
    for (int i = 0; i < byte_count && !bytes_.empty(); ++i, bytes_ = bytes_.subspan(1)) {
      value |= std::uint64_t{bytes_.front()} << 8 * i;
    }
    return value;
  }

  std::int64_t below(std::int64_t count) {
    if (count <= 1) return 0;
    const int byte_count = count <= 32 ? 1 : count <= 8192 ? 2 : count <= (1 << 21) ? 3 : 8;
    return static_cast<std::int64_t>(bits(byte_count) % static_cast<std::uint64_t>(count));
  }
  bool one_in(std::int64_t count) { return below(count) == count - 1; }

  template <class Range>
  auto pick(const Range& options) {
    return std::begin(options)[below(std::ssize(options))];
  }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

 private:
  std::span<const std::uint8_t> bytes_;
};

}  // namespace lastbit
