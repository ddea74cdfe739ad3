// Philox, and which elements dropout keeps (docs/reference/ops/softmax.md, "Dropout").
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace lastbit::ref {

using PhiloxBlock = std::array<std::uint32_t, 4>;

// Philox4x32 (Salmon, Moraes, Dror and Shaw, 2011). The key's low word is its first.
PhiloxBlock philox4x32(PhiloxBlock counter, std::uint64_t key, int rounds);

enum class Generator { philox, flash2, unknown };

struct Dropout {
  float probability = 0;
  Generator generator = Generator::philox;  // Ours take `unknown` as `philox`.
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;

  float keep() const { return 1 - probability; }
  float rescale() const { return 1 / keep(); }
};

// Row `row` of batch `batch`, in a tensor whose batches are `rows` by `cols`.
struct RowIndex {
  std::int64_t batch;
  std::int64_t row;
  std::int64_t rows;
  std::int64_t cols;
};

std::vector<bool> kept_columns(const Dropout& dropout, const RowIndex& at);

}  // namespace lastbit::ref
