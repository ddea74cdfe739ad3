#include "reference/softmax.h"

#include <algorithm>
#include <cmath>

#include "reference/format.h"
#include "reference/horner.h"

namespace lastbit::ref {
namespace {

constexpr float kLog2E = 0x1.715476p0F;
constexpr float kLn2 = 0x1.62e43p-1F;
constexpr int kSumFractionBits = 43;

// No row is long enough to overflow it, so a sum is the same in any order.
using Sum = __int128_t;

float sum_of_products(std::span<const float> y, std::span<const float> g) {
  std::vector<float> terms(y.size());
  float largest = 0;
  for (std::size_t j = 0; j < y.size(); ++j) {
    terms[j] = std::fabs(y[j]) * g[j];
    if (!std::isfinite(terms[j])) return NAN;
    largest = std::max(largest, std::fabs(terms[j]));
  }
  const double unit = pow2(std::max(floor_log2(largest), -84) + 1 - kSumFractionBits);
  Sum sum = 0;
  for (const float term : terms) sum += static_cast<std::int64_t>(term / unit);
  return static_cast<float>(sum) * static_cast<float>(unit);
}

}  // namespace

std::pair<std::int64_t, std::int64_t> Visibility::span(const RowIndex& at, std::int64_t length) const {
  length = std::clamp<std::int64_t>(length, 0, at.cols);
  const std::int64_t diagonal = at.row + (align == Align::bottom_right ? length - at.rows : 0);
  const std::int64_t right = causal ? 0 : window_right;
  const std::int64_t end = right < 0 ? length : std::clamp<std::int64_t>(diagonal + right + 1, 0, length);
  return {window_left < 0 ? 0 : std::clamp<std::int64_t>(diagonal - window_left, 0, end), end};
}

bool Visibility::shows(const RowIndex& at, std::int64_t length, std::int64_t col) const {
  const auto [first, end] = span(at, length);
  return first <= col && col < end;
}

RowKind kind_of_row(std::span<const float> scores) {
  if (std::ranges::any_of(scores, [](float x) { return std::isnan(x) || x == INFINITY; }))
    return RowKind::poisoned;
  return std::ranges::all_of(scores, [](float x) { return x == -INFINITY; }) ? RowKind::empty
                                                                             : RowKind::ordinary;
}

float softmax_exp2(float f) {
  return horner({0x1.5bd97ap-10F, 0x1.3ce8b2p-7F, 0x1.c6b6dap-5F, 0x1.ebf9c2p-3F, 0x1.62e42ap-1F, 1}, f);
}

float softmax_log(float s) {
  int k = floor_log2(s);
  if (s * pow2(-k) >= 1.5) ++k;
  const auto w = static_cast<float>(s * pow2(-k));
  const float z = (w - 1) / (w + 1);
  // ln w = 2 atanh z, and |z| <= 1/5.
  const float series = horner({2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2}, z * z);
  return std::fma(static_cast<float>(k), kLn2, z * series);
}

SoftmaxRow softmax(std::span<const float> scores, float scale) {
  const RowKind kind = kind_of_row(scores);
  if (kind == RowKind::empty) return {kind, std::vector<float>(scores.size(), 0), -INFINITY};
  if (kind == RowKind::poisoned) return {kind, std::vector<float>(scores.size(), NAN), NAN};

  const float maximum = std::ranges::max(scores);
  const float c = scale * kLog2E;
  const float lowest = -160 / c;
  std::vector<float> p(scores.size());
  Sum sum = 0;
  for (std::size_t j = 0; j < scores.size(); ++j) {
    const double t = static_cast<double>(std::max(scores[j] - maximum, lowest)) * c;  // Exact: 48 bits.
    const auto n = static_cast<int>(std::lrint(t));
    p[j] = softmax_exp2(static_cast<float>(t - n)) * static_cast<float>(pow2(n + kSumFractionBits));
    sum += static_cast<std::int64_t>(p[j]);
  }
  const auto total = static_cast<float>(sum);
  const float reciprocal = 1 / total;
  // The product is exact in a double, and a CPU is slow at subnormal f32 products.
  for (float& term : p) term = static_cast<float>(static_cast<double>(term) * reciprocal);
  return {kind, std::move(p),
          std::fma(scale, maximum, softmax_log(total * static_cast<float>(pow2(-kSumFractionBits))))};
}

bool GradientRow::passes_gradient(std::size_t j) const { return !std::signbit(y[j]) && y[j] != 0; }

std::vector<float> softmax_backward(const GradientRow& row) {
  std::vector<float> g(row.y.size());
  for (std::size_t j = 0; j < g.size(); ++j) g[j] = row.passes_gradient(j) ? row.dy[j] * row.rescale : 0;
  const float d = row.dp_sum != nullptr ? *row.dp_sum : sum_of_products(row.y, g);
  std::vector<float> dx(g.size());
  for (std::size_t j = 0; j < g.size(); ++j) {
    dx[j] = row.y[j] == 0 ? 0 : std::fabs(row.y[j]) * (g[j] - d) * row.scale;
  }
  return dx;
}

}  // namespace lastbit::ref
