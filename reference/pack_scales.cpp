#include "reference/pack_scales.h"

#include <algorithm>

namespace lastbit::ref {

using std::int64_t;

Code pack_word(std::span<const Code> scales) {
  Code word = 0;
  for (std::size_t j = 0; j < scales.size(); ++j) word |= (scales[j] >> 23 & 0xFFU) << 8 * j;
  return word;
}

int64_t scale_count(std::int32_t k, int64_t group) { return k <= 0 ? 0 : (k - 1) / group + 1; }

int64_t packed_row_count(std::span<const std::int32_t> ks, int64_t group) {
  int64_t count = 0;
  for (const std::int32_t k : ks) count += (scale_count(k, group) + kScalesPerWord - 1) / kScalesPerWord;
  return count;
}

std::vector<PackedRow> plan_packed_rows(std::span<const std::int32_t> ks, int64_t group, int64_t rows,
                                        int64_t packed_rows) {
  std::vector<PackedRow> plan;
  int64_t begin = 0;
  for (int64_t index = 0; index < std::ssize(ks); ++index) {
    const int64_t end = begin + scale_count(ks[index], group);
    for (int64_t first = begin; first < end && std::ssize(plan) < packed_rows; first += kScalesPerWord) {
      plan.push_back({index, first, std::clamp<int64_t>(std::min(end, rows) - first, 0, kScalesPerWord)});
    }
    begin = end;
  }
  plan.resize(packed_rows);
  return plan;
}

}  // namespace lastbit::ref
