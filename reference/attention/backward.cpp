#include "reference/attention/backward.h"

namespace lastbit::ref::attention {
namespace {

// Of a sum over `each` keys or queries of so many heads, relative to its terms' magnitudes.
double gradient_sum_error(const Recipe& recipe, int64_t heads, int64_t each, double factor_error) {
  const auto terms = static_cast<double>(heads * each);
  const auto tiles = static_cast<double>(heads) * std::ceil(static_cast<double>(each) / 16);
  const double partials = recipe.rounds_partials ? tiles * recipe.output.relative : 0;
  const double scaled = recipe.rounds_scaled_q || recipe.rounds_scores ? recipe.output.relative : 0;
  return growth(sum_error(terms, terms) + partials + scaled + factor_error);
}

// One query's row of the factors.
struct QueryGradient {
  const Recipe& recipe;
  const Forward& forward;
  const KeysAndValues& keys;
  const Vectors& d_o;
  const Sight& sight;
  int64_t row;

  // Kernels take the weights from the stored lse, so its error is in each. Some round them before any use.
  double weight_error(int64_t at) const {
    const double p = forward.weights[row][at];
    const double moved = p * growth(forward.exponent_errors[row][at] + forward.queries[row].lse_error);
    return moved + recipe.weights.of(p + moved);
  }

  // Of dP = do v, after dropout.
  double dp_error(int64_t key) const {
    const Norms& a = d_o.norms[row];
    const Norms& b = keys.v.norms[key];
    if (dot_bound(a, b) == 0) return 0;
    const double rounded = recipe.rounds_scores ? 2 * recipe.output.relative : 0;
    const double relative = sum_error(std::min(a.nonzero, b.nonzero), 0) + 2 * recipe.value_error + rounded;
    const double tiny = recipe.rounds_scores ? recipe.output.tiny : kLeastNormalF32;
    return (dot_bound(a, b) * growth(relative) + tiny * (1 + a.sum + b.sum)) *
           sight.dropout_factor(key, recipe);
  }

  // D is the product of do with the stored o, or the sum of P dP. Returns its value and its error.
  std::pair<double, double> mean_of(std::span<const double> dp) const {
    const double of_sum = growth(sum_error(forward.queries[row].visible, 0));
    double mean = 0;
    double by_weights = 0;
    for (int64_t key = sight.first; key < sight.end; ++key) {
      if (!sight.sees(key)) continue;
      const int64_t at = key - forward.first_key;
      const double p = forward.weights[row][at];
      const double moved = weight_error(at);
      mean += p * dp[at];
      by_weights += (moved + of_sum * (p + moved)) * std::fabs(dp[at]) + (p + moved) * dp_error(key);
    }
    // The products may be rounded as o is.
    const double of_dot = growth(sum_error(d_o.norms[row].nonzero, 0) + 2 * recipe.output.relative);
    double by_output = recipe.output.tiny * d_o.norms[row].nonzero;
    for (int64_t d = 0; d < forward.o.cols(); ++d) {
      const double error = forward.o_errors[row][d];
      by_output += d_o.magnitudes[row][d] *
                   (error + of_dot * (std::fabs(forward.o[row][d]) + error) + recipe.output.tiny);
    }
    return {mean, std::max(by_weights, by_output)};
  }

  // `ds` holds do v on entry. Returns the largest magnitude that a kernel rounds to the weights' format.
  double set_factors(Factors& ds, Factors& kept) const {
    const std::span<double> dp = ds.values[row];
    for (int64_t at = 0; at < std::ssize(dp); ++at) {
      const int64_t key = forward.first_key + at;
      dp[at] *= sight.sees(key) ? sight.dropout_factor(key, recipe) : 0;
    }
    const auto [mean, mean_error] = mean_of(dp);
    // dS is rounded before or after it is scaled, and an unfused kernel does both, and once more for a cap.
    const double roundings = recipe.rounds_scores ? 4 : 1;
    const Rounding rounding{roundings * recipe.weights.relative + 8 * kUnitRoundoff,
                            roundings * recipe.weights.tiny * std::max(recipe.scale, 1.0) * recipe.rescale,
                            0};
    double largest = 0;
    for (int64_t key = sight.first; key < sight.end; ++key) {
      if (!sight.sees(key)) continue;
      const int64_t at = key - forward.first_key;
      const double p = forward.weights[row][at];
      const double moved = weight_error(at);
      const double factor = sight.dropout_factor(key, recipe);
      kept.values[row][at] = p * factor;
      kept.errors[row][at] = (moved + (recipe.rescale > 1 ? recipe.weights.of(p + moved) : 0)) * factor;

      double value = p * (dp[at] - mean);
      double error = moved * std::fabs(dp[at] - mean) +
                     (p + moved) * (dp_error(key) + mean_error +
                                    8 * kUnitRoundoff * (std::fabs(dp[at]) + std::fabs(mean)));
      largest = std::max(largest, std::fabs(value) + error);
      if (recipe.softcap > 0) {
        const double tanh = forward.scores[row][at] / recipe.softcap;
        const double off = forward.exponent_errors[row][at] / recipe.softcap;
        const double slope_error = off * (2 * std::fabs(tanh) + off) + 4 * kUnitRoundoff;
        error = error * (1 - tanh * tanh + slope_error) + std::fabs(value) * slope_error;
        value *= 1 - tanh * tanh;
      }
      dp[at] = recipe.scale * value;
      ds.errors[row][at] = recipe.scale * error + rounding.of(recipe.scale * (std::fabs(value) + error));
    }
    return largest * std::max(recipe.scale, 1.0);
  }
};

void widen_factors(Factors& factors, double relative) {
  for (int64_t row = 0; row < factors.values.rows(); ++row) {
    const std::span<const double> values = factors.values[row];
    const std::span<double> errors = factors.errors[row];
    for (std::size_t at = 0; at < errors.size(); ++at)
      errors[at] += relative * (std::fabs(values[at]) + errors[at]);
  }
}

}  // namespace

Backward::Backward(const Recipe& recipe, Vectors queries, Vectors output_gradients,
                   std::span<const Sight> sights, const KeysAndValues& keys, Sharing sharing)
    : q(std::move(queries)), d_o(std::move(output_gradients)), dq(q.values.rows(), q.values.cols()) {
  const Forward forward(recipe, q, sights, keys);
  first_key = forward.first_key;
  const int64_t count = forward.weights.cols();
  const auto in_reach = [&](const Matrix& all) { return all.view().rows_from(first_key, count); };
  ds.values = ds.errors = kept.values = kept.errors = Matrix(q.values.rows(), count);
  add_product(d_o.values.view(), in_reach(keys.v.values), Transposed::b, ds.values);

  const auto terms = static_cast<double>(std::max(sharing.heads * sharing.rows, keys.k.values.rows()));
  const double largest_partial = sharing.heads > 1 || recipe.rounds_partials || recipe.rounds_scores
                                     ? recipe.output.largest
                                     : kLargestF32;
  for (int64_t row = 0; row < q.values.rows(); ++row) {
    using enum QueryResult::Kind;
    const QueryResult& query = forward.queries[row];
    const Norms& gradient = d_o.norms[row];
    const double largest_dp =
        gradient.sum * recipe.rescale * std::max(keys.v.greatest.largest, kUnusedMagnitude);
    may_not_be_finite |= query.may_not_be_finite || !gradient.is_finite ||
                         4 * largest_dp > (recipe.rounds_scores ? recipe.output.largest : kLargestF32);
    if (query.kind == ordinary && !query.sees_odd_value && gradient.is_finite) {
      const double largest =
          QueryGradient{recipe, forward, keys, d_o, sights[row], row}.set_factors(ds, kept);
      const double largest_term = std::max(largest * std::max(q.norms[row].largest, keys.k.greatest.largest),
                                           gradient.largest * recipe.rescale);
      may_not_be_finite |= 2 * largest > recipe.weights.largest || 2 * largest_term * terms > kLargestF32 ||
                           largest_term > largest_partial / 64;
      continue;
    }
    std::ranges::fill(ds.values[row], 0);
    has_empty_row |= query.kind == empty;
    if (query.kind == empty) continue;
    dq.is_unbounded[row] = 1;
    may_not_be_finite = true;
    unbounded_keys_.emplace_back(sights[row].first, sights[row].end);
  }

  const double factor_error = std::max(recipe.query_error, recipe.key_error);
  Factors over_keys = ds;
  widen_factors(over_keys, gradient_sum_error(recipe, 1, count, factor_error));
  add_product(ds.values.view(), in_reach(keys.k.values), Transposed::neither, dq.values);
  add_product(over_keys.errors.view(), in_reach(keys.k.magnitudes), Transposed::neither, dq.errors);
  // Kernels write a gradient for each of the heads that share a key, and add those afterwards.
  const double over_queries = gradient_sum_error(
      recipe, sharing.heads, sharing.rows, factor_error + (sharing.heads > 1 ? recipe.output.relative : 0));
  widen_factors(ds, over_queries);
  widen_factors(kept, over_queries);
}

void Backward::add_to(Gradient& dk, Gradient& dv, int64_t first, int64_t end) const {
  first = std::max(first, first_key);
  end = std::min(end, first_key + ds.values.cols());
  if (first >= end) return;
  const auto add = [&](const Matrix& factors, const Matrix& vectors, Matrix& sum) {
    add_product(factors.view().cols_from(first - first_key, end - first), vectors.view(), Transposed::a, sum,
                first);
  };
  add(ds.values, q.values, dk.values);
  add(ds.errors, q.magnitudes, dk.errors);
  add(kept.values, d_o.values, dv.values);
  add(kept.errors, d_o.magnitudes, dv.errors);
  for (const auto& [from, below] : unbounded_keys_) {
    for (int64_t key = std::max(from, first); key < std::min(below, end); ++key)
      dk.is_unbounded[key] = dv.is_unbounded[key] = 1;
  }
}

double least_gradient_error(const Recipe& recipe, double terms, int64_t heads) {
  const double partials =
      recipe.rounds_partials || recipe.rounds_scores ? terms : static_cast<double>(heads - 1);
  const double flushed = 4 * kLeastNormalF32 * (terms + 1);
  return (flushed + 2 * std::max(partials, 0.0) * recipe.output.tiny) * std::max(recipe.scale, 1.0) *
         recipe.rescale;
}

}  // namespace lastbit::ref::attention
