// Rows that are small whole numbers times a power of two. Their products have one right answer, which a plain
// f32 product gives at a small part of the cost of dot_range().
#pragma once

#include <optional>

#include "reference/matmul/factors.h"

namespace lastbit::ref {

struct WholeRow {
  double unit;   // What 1 stands for, scales included.
  double total;  // Of the magnitudes, in units.
  double peak;   // The largest nominal magnitude, in units.
};

// Also writes the row's whole numbers. It leaves them alone if there are none that f32 holds.
std::optional<WholeRow> as_whole_numbers(const Factors& row, std::span<float> numbers);

// Whether every kernel that follows the recipe gets `units` * a.unit * b.unit + bias with no rounding.
bool has_one_answer(const WholeRow& a, const WholeRow& b, double units, double bias,
                    const MatmulRecipe& recipe);

// sums[i * pitch + j] is row i of a times row j of b. It is exact for int8 values, and wherever the
// magnitudes of the products add up to less than 2^24.
void multiply_whole_numbers(const float* a, std::int64_t a_rows, const float* b, std::int64_t b_rows,
                            std::int64_t terms, double* sums, std::int64_t pitch);

}  // namespace lastbit::ref
