#include "arithmetic.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "reference/format.h"

namespace variants {
namespace {

constexpr float kLog2E = std::numbers::log2e_v<float>;

float flush(float x) { return std::fabs(x) < 0x1p-126F ? std::copysign(0.0F, x) : x; }

float to_bf16(float x) { return static_cast<float>(lastbit::round_to(lastbit::formats::bf16, x)); }

// As bad as ex2.approx.ftz may be: 2 ulp off, on a side that only the argument's size decides.
float worst_exp2(float t) {
  const float power = flush(std::exp2(t));
  if (t == 0 || power == 0 || !std::isfinite(power)) return power;
  return std::bit_cast<float>(std::bit_cast<int>(power) + (t < -0.25F ? 2 : -2));
}

float tree_sum(std::span<const float> terms) {
  if (terms.size() <= 1) return terms.empty() ? 0 : terms[0];
  return tree_sum(terms.first(terms.size() / 2)) + tree_sum(terms.subspan(terms.size() / 2));
}

float sum(std::string_view variant, std::span<const float> terms) {
  if (variant == "tree") return tree_sum(terms);
  if (variant == "sum-in-bf16")
    return std::accumulate(terms.begin(), terms.end(), 0.0F, [](float a, float b) { return to_bf16(a + b); });
  if (variant == "sum-skips-last-column" && terms.size() > 1) terms = terms.first(terms.size() - 1);
  return std::accumulate(terms.begin(), terms.end(), 0.0F);
}

float largest(std::span<const float> x, float so_far = -INFINITY) {
  return std::accumulate(x.begin(), x.end(), so_far, [](float a, float b) { return std::fmax(a, b); });
}

// Keeps a row of -Inf from computing -Inf + Inf.
float guarded(float maximum) { return maximum == -INFINITY ? 0 : maximum; }

template <class Function>
Floats mapped(Floats x, const Function& function) {
  std::ranges::transform(x, x.begin(), function);
  return x;
}

Normalised three_passes(std::string_view variant, const Floats& x, float scale) {
  const Floats scores = mapped(x, [&](float value) { return value * scale; });
  const float maximum = guarded(largest(scores));
  const Floats terms = mapped(scores, [&](float score) { return std::exp(score - maximum); });
  const float total = sum(variant, terms);
  const float lse = maximum + std::log(total);
  if (variant == "from-lse") return {mapped(scores, [&](float score) { return std::exp(score - lse); }), lse};
  return {mapped(terms, [&](float term) { return term / total; }), lse};
}

// One pass for the maximum and the sum, which is rescaled at each element.
Normalised online(const Floats& x, float scale, bool rescales) {
  const auto power = [&](float value, float maximum) {
    return worst_exp2((value - guarded(maximum)) * scale * kLog2E);
  };
  float maximum = -INFINITY;
  float total = 0;
  for (const float value : x) {
    const float grown = std::fmax(maximum, value);
    total = total * (rescales ? power(maximum, grown) : 1) + power(value, grown);
    maximum = grown;
  }
  return {mapped(x, [&](float value) { return flush(power(value, maximum) / total); }),
          guarded(maximum) * scale + std::log(total)};
}

// As attention kernels do it: tile by tile, with x * c - max * c in one fma, and each tile's terms corrected
// at the end.
Normalised fused(const Floats& x, float scale, bool expects_masks) {
  constexpr std::size_t kTile = 16;
  const float c = scale * kLog2E;
  // Under a mask of finfo.min, max * c overflows, or its rounding error overflows the exponential.
  const auto base = [&](float maximum) {
    return expects_masks && maximum * scale < -0x1p30F ? 0 : guarded(maximum);
  };
  Floats p(x.size());
  Floats maxima;
  float maximum = -INFINITY;
  float total = 0;
  for (std::size_t first = 0; first < x.size(); first += kTile) {
    const std::size_t count = std::min(kTile, x.size() - first);
    maxima.push_back(largest(std::span(x).subspan(first, count), maximum));
    total *= worst_exp2((maximum - base(maxima.back())) * c);
    maximum = maxima.back();
    for (std::size_t j = first; j < first + count; ++j) {
      p[j] = worst_exp2(std::fma(flush(x[j]), c, -flush(base(maximum) * c)));
      total += p[j];
    }
  }
  const float reciprocal = 1 / total;
  for (std::size_t j = 0; j < x.size(); ++j)
    p[j] = flush(p[j] * flush(worst_exp2((maxima[j / kTile] - base(maximum)) * c) * reciprocal));
  return {p, std::fma(base(maximum), scale, std::log2(total) * std::numbers::ln2_v<float>)};
}

}  // namespace

Normalised softmax(std::string_view variant, const Floats& x, float scale) {
  if (variant == "fused" || variant == "mask-overflows") return fused(x, scale, variant == "fused");
  if (variant == "online" || variant == "sum-not-rescaled") return online(x, scale, variant == "online");
  return three_passes(variant, x, scale);
}

Floats softmax_backward(std::string_view variant, const Floats& y, const Floats& dy, const float* d,
                        float scale, float keep) {
  const bool flushes = variant == "fused";
  const auto round = [&](float value) { return flushes ? flush(value) : value; };
  const Floats p = mapped(y, [&](float value) { return round(std::fabs(value)); });
  Floats g(y.size());
  Floats terms(y.size());
  for (std::size_t j = 0; j < y.size(); ++j) {
    g[j] = std::signbit(y[j]) || p[j] == 0 ? 0 : round(dy[j]) / keep;
    terms[j] = round(p[j] * g[j]);
  }
  const float dot = round(d != nullptr ? *d : sum(variant, terms));
  Floats dx(y.size());
  for (std::size_t j = 0; j < y.size(); ++j) {
    dx[j] = variant == "tree" ? std::fma(-p[j], dot, terms[j]) * scale
                              : round(round(scale * p[j]) * round(g[j] - dot));
  }
  return dx;
}

}  // namespace variants
