#include "reference/attention/forward.h"

#include "reference/softmax_ranges.h"

namespace lastbit::ref::attention {
namespace {

constexpr double kFp8Step = 0x1p-13;       // Of a sum on the FP8 tensor cores of Ada and Hopper.
constexpr double kCubicExp2 = 0x1p-13;     // FlashAttention-4's polynomial errs by 8.8e-5.
constexpr double kApproximateTanh = 5e-4;  // tanh.approx errs by 2^-11 of its result.
// Past this, the rounding of a fused x * c - max * c takes the largest weight far from 1.
constexpr double kLargestBoundedScore = 0x1p20;
// Adding a smaller weight errs by no more than the weight, so it is not counted among the terms.
constexpr double kNegligibleWeight = 0x1p-44;
constexpr int64_t kFewLeaders = 4;

// The weights of one query, and their share of each output's error.
class Weighing {
 public:
  Weighing(const Recipe& recipe, const Vectors& q, int64_t row, const Sight& sight, const KeysAndValues& keys,
           Forward& forward)
      : recipe_(recipe),
        sight_(sight),
        keys_(keys),
        q_(q.norms[row]),
        quantum_(recipe.has_fp8_scores ? quantum_of(q.values[row]) : 0),
        first_(forward.first_key),
        scores_(forward.scores[row]),
        errors_(forward.exponent_errors[row]),
        weights_(forward.weights[row]),
        result_(forward.queries[row]) {}

  // Sets what multiplies each value, and what multiplies its magnitude in the error.
  void weigh(std::span<double> factors, std::span<double> error_factors) {
    score();
    if (result_.visible == 0) return;
    exponentiate();
    bound(factors, error_factors);
  }

  // On entry `errors` holds the product of the error factors and the values' magnitudes.
  void finish(std::span<const double> o, std::span<double> errors) const {
    if (result_.kind != QueryResult::Kind::ordinary) return;
    for (const Leader& leader : leaders_) {
      const std::span<const double> v = keys_.v.values[leader.key];
      const double factor = sight_.dropout_factor(leader.key, recipe_);
      for (std::size_t d = 0; d < o.size(); ++d) {
        const double apart = std::fabs(v[d] * factor - o[d]);
        errors[d] += leader.moved * apart + leader.rounded * std::max(apart, std::fabs(v[d] * factor));
      }
    }
    double flushed = 4 * kLeastNormalF32 * (result_.visible + 1);
    if (recipe_.rounds_partials || recipe_.value_error > 0) flushed += 2 * recipe_.output.tiny;
    for (std::size_t d = 0; d < o.size(); ++d) {
      const double error = (errors[d] + of_output_ * std::fabs(o[d])) / (1 - total_);
      errors[d] = error == 0 ? 0 : error + flushed * recipe_.rescale;  // A sum of zeros is exact.
    }
  }

 private:
  struct Leader {
    int64_t key;
    double moved;
    double rounded;
  };

  template <class Visit>
  void for_each_visible(const Visit& visit) const {
    for (int64_t key = sight_.first; key < sight_.end; ++key) {
      if (sight_.shown.empty() || sight_.shown[key]) visit(key, key - first_);
    }
  }

  bool may_overflow(const Norms& k) const {
    const double gain = 2 * std::max(recipe_.scale, 1.0);
    return gain * dot_bound(q_, k) > (recipe_.rounds_scores ? recipe_.output.largest : kLargestF32 / 4) ||
           gain * std::max(q_.largest, k.largest) >
               (recipe_.rounds_scaled_q ? recipe_.output.largest : kLargestF32);
  }

  // Of scale * q k.
  double product_error(int64_t key, double product) const {
    const Norms& k = keys_.k.norms[key];
    const double bound = dot_bound(q_, k);
    const double terms = std::min(q_.nonzero, k.nonzero);
    // The factors may be scaled first, and the scale is itself rounded.
    double relative = (2 * terms + 8) * kUnitRoundoff + recipe_.query_error + recipe_.key_error;
    if (recipe_.has_fp8_scores && bound * kFp8Step >= quantum_ * keys_.quanta[key])
      relative += (terms + 2) * kFp8Step;
    if (recipe_.rounds_scaled_q) relative += recipe_.output.relative;
    const double tiny =
        recipe_.rounds_scaled_q || recipe_.key_error > 0 ? recipe_.output.tiny : kLeastNormalF32;
    double error =
        recipe_.scale * bound * growth(relative) + (1 + recipe_.scale) * tiny * (q_.sum + k.sum + terms);
    if (recipe_.rounds_scores)
      error += 3 * recipe_.output.relative * (recipe_.scale * std::fabs(product) + error) +
               (1 + recipe_.scale) * recipe_.output.tiny;
    return error;
  }

  double capped_error(double score, double error) const {
    const double cap = recipe_.softcap;
    // The slope of tanh is 1 - tanh^2, and tanh moves by no more than its argument.
    const double least = std::max(std::fabs(score) - error, 0.0) / cap;
    const double rounded = recipe_.rounds_scores ? 3 * recipe_.output.relative : 0;
    error *= 1 - least * least;
    return error + (kApproximateTanh + rounded) * (std::fabs(score) + error) + 16 * kUnitRoundoff * cap;
  }

  void score() {
    Norms seen;
    for_each_visible([&](int64_t key, int64_t at) {
      errors_[at] = product_error(key, scores_[at]);
      scores_[at] = score_of(recipe_, scores_[at]);
      if (recipe_.softcap > 0) errors_[at] = capped_error(scores_[at], errors_[at]);
      if (result_.visible++ == 0 || scores_[at] > scores_[top_]) top_ = at;
      seen.cover(keys_.k.norms[key]);
      result_.sees_odd_value |= !keys_.v.norms[key].is_finite;
    });
    const auto size = static_cast<double>(keys_.k.values.cols());
    Norms any{size * kUnusedMagnitude, std::sqrt(size) * kUnusedMagnitude, kUnusedMagnitude};
    any.cover(keys_.k.greatest);
    // The weights are not normalised until the end, and a stale maximum lets each reach 256.
    const double largest_sum = 256 * result_.visible * keys_.v.greatest.largest * recipe_.rescale;
    result_.may_not_be_finite = !q_.is_finite || !any.is_finite || !keys_.v.greatest.is_finite ||
                                may_overflow(any) || largest_sum > kLargestF32 ||
                                recipe_.rescale > recipe_.weights.largest / 2;
    using enum QueryResult::Kind;
    if (result_.visible == 0) {
      result_.kind = empty;
    } else if (q_.has_nan || seen.has_nan) {
      result_.kind = poisoned;
    } else if (!q_.is_finite || !seen.is_finite || may_overflow(seen) ||
               std::fabs(scores_[top_]) > kLargestBoundedScore) {
      result_.kind = unbounded;
    }
  }

  void exponentiate() {
    const double top = scores_[top_];
    const double fixed = exponential_error(top, 0);
    const double slope = exponential_error(0, 1) - exponential_error(0, 0);
    double followers = 0;
    for_each_visible([&](int64_t, int64_t at) {
      const double t = scores_[at] - top;
      errors_[at] += fixed - slope * t;
      // Anything lower is far under every f32, unless its error lifts it.
      if (t < -300) errors_[at] = std::max(errors_[at] + t + 300, 0.0);
      const double weight = weights_[at] = std::exp(std::max(t, -300.0));
      sum_ += weight;
      terms_ += weight > kNegligibleWeight ? 1 : 0;
      if (weight > 0.5) {
        ++leader_count_;
        leaders_off_ =
            std::max(leaders_off_, 1 - weight + (at == top_ ? fixed : errors_[at] + errors_[top_]));
      } else {
        followers += weight * (1 + growth(errors_[at] + errors_[top_]));
      }
    });
    // A maximum may be stale while the scores are within a factor of 256.
    leaders_off_ = followers < 0x1p-9 ? growth(leaders_off_ + followers) : 1;
    result_.lse = top + std::log(sum_);
  }

  void bound(std::span<double> factors, std::span<double> error_factors) {
    const Rounding& format = recipe_.weights;
    const double cubic = format.relative > kCubicExp2 ? kCubicExp2 : 0;
    // Equal scores far above the rest have weights of 1, which no format rounds. A kernel that normalises
    // first has 1/2, 1/3 or 1/4 for a few of them, and none does so before it rounds to FP8.
    const Rounding unnormalised{std::min(format.relative, leaders_off_ + cubic), 0, format.largest};
    const double of_a_third = leader_count_ > 2 && !recipe_.has_fp8_weights ? format.relative / 2 : 0;
    const Rounding of_leaders{std::min(format.relative, unnormalised.relative + of_a_third), 0,
                              format.largest};
    const bool are_few = leader_count_ <= kFewLeaders;
    const bool are_leaders_known = (are_few || recipe_.has_fp8_weights) && recipe_.rescale == 1;
    const Rounding usual{format.relative,
                         format.tiny / (recipe_.has_fp8_weights ? sum_ : 1) *
                             (1 + growth(exponential_error(scores_[top_], 0))),
                         format.largest};

    const double nonzero = std::min(terms_, keys_.v.most_nonzero);
    double of_terms = sum_error(nonzero, result_.visible) + recipe_.value_error;
    if (recipe_.has_fp8_weights) of_terms += (2 * nonzero + std::ceil(result_.visible / 64)) * kFp8Step;
    if (recipe_.rounds_partials) of_terms += recipe_.output.relative;
    of_terms = growth(of_terms);
    const double of_sum =
        growth(sum_error(terms_, result_.visible) + 8 * kUnitRoundoff * std::fabs(result_.lse));

    double in_sum = 0;
    of_output_ = of_sum;
    for_each_visible([&](int64_t key, int64_t at) {
      const bool leads = weights_[at] > 0.5;
      const double p = weights_[at] /= sum_;
      // An error that all scores share changes nothing, so each is taken relative to the largest.
      const double moved = p * growth((at == top_ ? 0 : errors_[at] + errors_[top_]) + cubic);
      const double rounded = p * sum_ <= kNegligibleWeight
                                 ? p + moved
                                 : (leads && are_leaders_known ? of_leaders : usual).of(p + moved);
      in_sum += moved + (leads ? unnormalised.of(p + moved) : rounded);
      total_ += moved + rounded;
      double error = of_terms * (p + moved + rounded);
      if (leads && are_few) {
        leaders_.push_back({key, moved, rounded});
      } else {
        error += moved + rounded;
        of_output_ += moved + rounded;
      }
      const double factor = sight_.dropout_factor(key, recipe_);
      factors[at] = p * factor;
      error_factors[at] = error * factor;
      errors_[at] += at == top_ ? 0 : cubic;
    });
    total_ += of_sum;
    if (result_.kind == QueryResult::Kind::ordinary && !(total_ < 0.75))
      result_.kind = QueryResult::Kind::unbounded;
    result_.lse_error = errors_[top_] - std::log1p(-std::min(in_sum + of_sum, 0.75));
    errors_[top_] += cubic;
  }

  const Recipe& recipe_;
  const Sight& sight_;
  const KeysAndValues& keys_;
  const Norms& q_;
  double quantum_;
  int64_t first_;
  std::span<double> scores_;
  std::span<double> errors_;
  std::span<double> weights_;
  QueryResult& result_;

  int64_t top_ = 0;
  double sum_ = 0;  // Of the weights, before they are normalised.
  double terms_ = 0;
  // The leaders are the keys of over half the largest weight.
  int64_t leader_count_ = 0;
  double leaders_off_ = 0;       // How far a kernel's weights for them may be from 1.
  std::vector<Leader> leaders_;  // If they are few. They are close to o, which narrows their share.
  double total_ = 0;             // The relative error of the denominator.
  double of_output_ = 0;         // The same without the leaders'.
};

}  // namespace

double score_of(const Recipe& recipe, double product) {
  const double scaled = recipe.scale * product;
  return recipe.softcap > 0 ? recipe.softcap * std::tanh(scaled / recipe.softcap) : scaled;
}

Forward::Forward(const Recipe& recipe, const Vectors& q, std::span<const Sight> sights,
                 const KeysAndValues& keys)
    : first_key(keys.k.values.rows()),
      queries(sights.size()),
      o(q.values.rows(), q.values.cols()),
      o_errors(o) {
  int64_t end = 0;
  for (const Sight& sight : sights) {
    if (sight.first >= sight.end) continue;
    first_key = std::min(first_key, sight.first);
    end = std::max(end, sight.end);
  }
  const int64_t count = std::max<int64_t>(end - first_key, 0);
  const auto in_reach = [&](const Matrix& all) { return all.view().rows_from(first_key, count); };
  Matrix factors(o.rows(), count);
  Matrix error_factors = scores = exponent_errors = weights = factors;
  add_product(q.values.view(), in_reach(keys.k.values), Transposed::b, scores);
  std::vector<Weighing> weighings;
  weighings.reserve(sights.size());
  for (int64_t row = 0; row < o.rows(); ++row)
    weighings.emplace_back(recipe, q, row, sights[row], keys, *this).weigh(factors[row], error_factors[row]);
  add_product(factors.view(), in_reach(keys.v.values), Transposed::neither, o);
  add_product(error_factors.view(), in_reach(keys.v.magnitudes), Transposed::neither, o_errors);
  for (int64_t row = 0; row < o.rows(); ++row) weighings[row].finish(o[row], o_errors[row]);
}

}  // namespace lastbit::ref::attention
