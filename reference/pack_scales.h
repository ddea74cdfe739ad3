// Exponents of f32 scales, four to a word (docs/reference/ops/pack_scales.md).
#pragma once

#include <span>
#include <vector>

#include "reference/format.h"

namespace lastbit::ref {

inline constexpr std::int64_t kScalesPerWord = 4;

// Takes the bits of up to four f32 scales. The bytes of missing ones are 0.
Code pack_word(std::span<const Code> scales);

// The scales that cover `k` values, `group` of them each. A negative size is 0.
std::int64_t scale_count(std::int32_t k, std::int64_t group);

// The rows of words that groups of these sizes fill.
std::int64_t packed_row_count(std::span<const std::int32_t> ks, std::int64_t group);

// The rows of x that one row of words is packed from.
struct PackedRow {
  std::int64_t group = -1;  // -1 for a row that no group uses.
  std::int64_t first = 0;
  std::int64_t count = 0;  // Rows past the group or past x are left out.
};

// One entry for each of the `packed_rows` rows of the output, when x has `rows` rows.
std::vector<PackedRow> plan_packed_rows(std::span<const std::int32_t> ks, std::int64_t group,
                                        std::int64_t rows, std::int64_t packed_rows);

}  // namespace lastbit::ref
