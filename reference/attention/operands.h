// What attention's ranges start from: the roundings that a kernel may make, and its vectors.
#pragma once

#include "reference/attention/matrix.h"
#include "reference/interval.h"

namespace lastbit::ref::attention {

// The magnitude of the keys and values that no query may see. Every format holds it.
inline constexpr double kUnusedMagnitude = 240;

// One rounding to a format.
struct Rounding {
  double relative;
  double tiny;  // What it may lose under the format's normal range.
  double largest;

  static Rounding to(const Format& format);
  double of(double magnitude) const { return std::max(relative * magnitude, std::min(magnitude, tiny)); }
};

inline constexpr Rounding kCutToTf32{0x1p-10, kLeastNormalF32, kLargestF32};

struct Recipe {
  double scale = 1;
  double softcap = 0;
  double rescale = 1;  // Of the weights that dropout keeps.
  Rounding weights;
  Rounding output;
  // How far a factor may be from its value, relatively, once it is cut or dequantized for a product.
  double query_error = 0;
  double key_error = 0;
  double value_error = 0;
  bool has_fp8_scores = false;
  bool has_fp8_weights = false;
  // To the output's format.
  bool rounds_scaled_q = false;
  bool rounds_scores = false;
  bool rounds_partials = false;
};

struct Norms {
  double sum = 0;
  double euclidean = 0;
  double largest = 0;
  double nonzero = 0;
  bool has_nan = false;
  bool is_finite = true;

  void cover(const Norms& other);
};

// At least the sum of |a b| over two vectors.
inline double dot_bound(const Norms& a, const Norms& b) {
  return std::min(a.euclidean * b.euclidean, std::min(a.sum * b.largest, a.largest * b.sum));
}

// Queries, keys, values or gradients, one to a row. An element that is not finite is held as 0.
struct Vectors {
  Vectors(int64_t count, int64_t size) : values(count, size), magnitudes(count, size), norms(count) {}

  // Call it once a row of `values` is written, from any thread, and finish() after the last.
  void measure(int64_t row);
  void finish();

  Matrix values;
  Matrix magnitudes;  // For bounds on errors. Where a kernel may flush the element, far more than it.
  std::vector<Norms> norms;
  Norms greatest;           // Of any row.
  double most_nonzero = 0;  // In any column.
};

// The largest power of two of which every element is a multiple.
double quantum_of(std::span<const double> values);

// The keys that one query sees.
struct Sight {
  int64_t first = 0;
  int64_t end = 0;
  // By key. Each is empty if it would be all true.
  std::vector<bool> shown = {};
  std::vector<bool> kept = {};

  bool sees(int64_t key) const { return first <= key && key < end && (shown.empty() || shown[key]); }
  double dropout_factor(int64_t key, const Recipe& recipe) const {
    return kept.empty() || kept[key] ? recipe.rescale : 0;
  }
};

}  // namespace lastbit::ref::attention
