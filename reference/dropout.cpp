#include "reference/dropout.h"

#include <cmath>

namespace lastbit::ref {
namespace {

using std::uint32_t;
using std::uint64_t;

constexpr int kDropoutRounds = 7;

uint32_t low(uint64_t both) { return static_cast<uint32_t>(both); }
uint32_t high(uint64_t both) { return static_cast<uint32_t>(both >> 32); }

// Where an element's draw lies: field `position` of the block of `counter`, from the low end of word 0.
struct Draw {
  PhiloxBlock counter;
  uint64_t position;
};

Draw locate_draw(const Dropout& dropout, const RowIndex& at, uint64_t j) {
  const uint64_t b = at.batch;
  const uint64_t i = at.row;
  if (dropout.generator == Generator::flash2) {
    const uint64_t u = dropout.offset + 32 * b + 4 * (i % 8) + j % 8 / 2;
    return {{low(u), high(u), low(i / 16), low(j / 32)}, j % 2 + 2 * (i / 8 % 2) + 4 * (j / 8 % 4)};
  }
  const uint64_t n = (b * at.rows + i) * ((at.cols + 7) / 8) + j / 8;
  return {{low(n), high(n), low(dropout.offset), high(dropout.offset)}, j % 8};
}

}  // namespace

PhiloxBlock philox4x32(PhiloxBlock counter, uint64_t key, int rounds) {
  uint32_t k0 = low(key);
  uint32_t k1 = high(key);
  for (int round = 0; round < rounds; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
    const auto [c0, c1, c2, c3] = counter;
    const uint64_t first = 0xD2511F53ULL * c0;
    const uint64_t second = 0xCD9E8D57ULL * c2;
    counter = {high(second) ^ c1 ^ k0, low(second), high(first) ^ c3 ^ k1, low(first)};
  }
  return counter;
}

std::vector<bool> kept_columns(const Dropout& dropout, const RowIndex& at) {
  std::vector<bool> kept(at.cols, true);
  if (dropout.probability == 0) return kept;
  const int bits = dropout.generator == Generator::flash2 ? 8 : 16;
  const uint32_t largest = (1U << bits) - 1;
  const double threshold = std::floor(largest * static_cast<double>(dropout.keep()));
  PhiloxBlock counter{};
  PhiloxBlock block{};
  for (std::int64_t j = 0; j < at.cols; ++j) {
    const Draw draw = locate_draw(dropout, at, j);
    if (j == 0 || draw.counter != counter) block = philox4x32(draw.counter, dropout.seed, kDropoutRounds);
    counter = draw.counter;
    const uint64_t first_bit = draw.position * bits;
    kept[j] = (block[first_bit / 32] >> first_bit % 32 & largest) <= threshold;
  }
  return kept;
}

}  // namespace lastbit::ref
