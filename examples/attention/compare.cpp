// Holds the kernel to the same attention in double precision, within a bound that judge_query derives.
// Exit status: 0 all within it, 1 not, 2 could not run.
#include <Eigen/Dense>
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <limits>

#include "examples/attention/attention.h"
#include "harness/base/random.h"
#include "reference/dropout.h"

namespace example {
namespace {

namespace ref = lastbit::ref;
using Eigen::ArrayXd;
using Eigen::MatrixXd;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kRounding = 0x1p-24;  // The relative error of one f32 operation.
constexpr double kHigherOrders = 1.01;

struct Trial {
  const char* name;
  Settings settings;
  std::vector<int> lengths;
};

HostTensors draw_tensors(const Trial& trial) {
  const Settings& settings = trial.settings;
  lastbit::Rng rng(settings.seed);
  const auto draw = [&](int rows, bool ragged) {
    std::vector<float> values;
    for (const int length : trial.lengths) {
      for (int i = 0; i < rows * kHeadSize; ++i) {
        const bool is_padding = ragged && i / kHeadSize >= length;
        values.push_back(is_padding ? kNan : static_cast<float>(rng.next() >> 40) * 0x1p-22F - 2);
      }
    }
    return values;
  };
  const std::size_t queries = trial.lengths.size() * settings.queries;
  return {draw(settings.queries, false),
          draw(settings.keys, true),
          draw(settings.keys, true),
          trial.lengths,
          std::vector(queries * kHeadSize, kNan),
          std::vector(queries, kNan)};
}

MatrixXd rows_of(const std::vector<float>& tensor, int first, int count) {
  using Rows = Eigen::Matrix<float, Eigen::Dynamic, kHeadSize, Eigen::RowMajor>;
  return Eigen::Map<const Rows>(tensor.data() + first * kHeadSize, count, kHeadSize).cast<double>();
}

// Error over bound. A NaN is infinitely wrong, and so is any error where the bound is 0.
double share_of_bound(double got, double wanted, double bound) {
  if (got == wanted) return 0;
  return std::isfinite(got - wanted) ? std::abs(got - wanted) / (kHigherOrders * bound) : kInf;
}

// The largest share of its bound that an output of one query uses.
double judge_query(const Settings& settings, const HostTensors& tensors, int batch, int query) {
  const int length = tensors.lengths[batch];
  const int seen = settings.causal ? std::max(0, query + 1 + length - settings.queries) : length;
  const int index = batch * settings.queries + query;
  const ArrayXd out = rows_of(tensors.out, index, 1).transpose();
  if (seen == 0) return (out == 0).all() && tensors.lse[index] == -kInf ? 0 : kInf;

  const Eigen::VectorXd q = rows_of(tensors.q, index, 1).transpose() * double{settings.scale};
  const MatrixXd k = rows_of(tensors.k, batch * settings.keys, seen);
  const MatrixXd v = rows_of(tensors.v, batch * settings.keys, seen);
  const ArrayXd scores = k * q;
  const double max = scores.maxCoeff();
  const double lse = max + std::log((scores - max).exp().sum());
  Eigen::VectorXd p = (scores - lse).exp() / settings.keep;
  const auto kept = ref::kept_columns({1 - settings.keep, ref::Generator::flash2, settings.seed, 0},
                                      {batch, query, settings.queries, settings.keys});
  for (int key = 0; key < seen; ++key) {
    if (!kept[key]) p[key] = 0;
  }
  const ArrayXd wanted = v.transpose() * p;

  // To first order, in roundings: a score is a chain of kHeadSize FMAs. An exponent has four more (the
  // difference, log2 e, its product with the scale, and theirs), and since the maximum only rises, those of
  // a weight and of its rescalings add up to max - score. A tile costs one exp2f, within 5, and one product.
  const double tiles = std::ceil(static_cast<double>(seen) / kTileKeys);
  const double weight_error = kRounding * (kHeadSize * (k.cwiseAbs() * q.cwiseAbs()).maxCoeff() +
                                           4 * (max - scores.minCoeff()) + 6 * tiles);
  const double sum_error = weight_error + kRounding * seen;
  // The numerator and the denominator each have one sum_error, and normalising has three roundings. A
  // weight that underflows has an absolute error, against a denominator of at least 1.
  const double packing = settings.bf16 ? 0x1p-8 : 0x1p-11;
  const double underflow = settings.bf16 ? 0x1p-126 : 0x1p-25;
  const ArrayXd bound = (2 * sum_error + packing + 3 * kRounding) * (v.cwiseAbs().transpose() * p).array() +
                        underflow / settings.keep * v.cwiseAbs().colwise().sum().transpose().array();

  // logf is within 3 ulp, and one FMA follows.
  const double lse_bound = sum_error + kRounding * (6 * (lse - max) + std::abs(lse));
  double worst = share_of_bound(tensors.lse[index], lse, lse_bound);
  for (int d = 0; d < kHeadSize; ++d) worst = std::max(worst, share_of_bound(out[d], wanted[d], bound[d]));
  return worst;
}

double judge(const Settings& settings, const HostTensors& tensors) {
  double worst = 0;
  for (int batch = 0; batch < settings.batch; ++batch) {
    for (int query = 0; query < settings.queries; ++query) {
      worst = std::max(worst, judge_query(settings, tensors, batch, query));
    }
  }
  return worst;
}

bool passes(Trial trial, bool bf16) {
  trial.settings.batch = static_cast<int>(trial.lengths.size());
  trial.settings.bf16 = bf16;
  HostTensors tensors = draw_tensors(trial);
  run_forward(trial.settings, tensors);
  const double worst = judge(trial.settings, tensors);

  // A bound that also admitted a slightly different attention would prove nothing.
  Settings other = trial.settings;
  if (other.keep < 1) {
    ++other.seed;
  } else {
    other.scale *= 1.01F;
  }
  const bool is_tight = judge(other, tensors) > 1;

  const bool passed = worst <= 1 && is_tight;
  std::printf("%s %s, %s weights: the worst error is %.3f of its bound%s\n", passed ? "PASS" : "FAIL",
              trial.name, bf16 ? "bf16" : "f16", worst, is_tight ? "" : ", which a wrong answer meets too");
  return passed;
}

bool all_pass() {
  const Trial trials[] = {
      {"one full tile", {.queries = 32, .keys = 64, .scale = 0.177F, .keep = 1, .seed = 1}, {64}},
      {"ragged",
       {.queries = 37, .keys = 201, .scale = 0.177F, .keep = 1, .seed = 2},
       {201, 0, 1, 63, 65, 128}},
      {"causal",
       {.queries = 70, .keys = 150, .causal = true, .scale = 0.177F, .keep = 1, .seed = 3},
       {150, 70, 33, 0}},
      {"dropout", {.queries = 45, .keys = 131, .scale = 0.177F, .keep = 0.9F, .seed = 4}, {131, 97}},
      {"causal with dropout",
       {.queries = 99, .keys = 140, .causal = true, .scale = 0.3F, .keep = 0.5F, .seed = 5ULL << 40},
       {140, 99, 17}},
      {"scores whose exp overflows",
       {.queries = 33, .keys = 300, .scale = 8, .keep = 1, .seed = 6},
       {300, 129}},
  };
  int failures = 0;
  for (const Trial& trial : trials) {
    for (const bool bf16 : {false, true}) failures += passes(trial, bf16) ? 0 : 1;
  }
  return failures == 0;
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  if (const std::string problem = example::open_device(argc == 2 ? argv[1] : ""); !problem.empty()) {
    std::fprintf(stderr, "%s BACKEND: %s\n", argv[0], problem.c_str());
    return 2;
  }
  try {
    return example::all_pass() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "the device failed: %s\n", error.what());
    return 1;
  }
}
