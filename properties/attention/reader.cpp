#include "properties/attention/reader.h"

#include "harness/base/parallel.h"
#include "properties/softmax_inputs.h"

namespace lastbit::attention {
namespace {

using ref::attention::Recipe;
using ref::attention::Rounding;
using ref::attention::Vectors;

// For each factor. Tensor cores multiply f32 as three products of tf32 halves, which loses the last bits.
constexpr double kThreeTf32Products = 0x1p-20;

Recipe recipe_of(const Params& params) {
  const double cut = params.is("dtype", "tf32")  ? ref::attention::kCutToTf32.relative
                     : params.is("dtype", "f32") ? kThreeTf32Products
                                                 : 0;
  Recipe recipe{.scale = params.real("scale"),
                .softcap = params.real("softcap"),
                .rescale = is_paged(params) ? 1 : softmax_inputs::dropout_of(params).rescale(),
                .weights = params.is("weights", "tf32") ? ref::attention::kCutToTf32
                                                        : Rounding::to(params.format("weights")),
                .output = Rounding::to(params.format("to")),
                .query_error = cut,
                .key_error = cut,
                .value_error = cut,
                .has_fp8_scores = params.is("dtype", "e4m3"),
                .has_fp8_weights = params.is("weights", "e4m3"),
                .rounds_scaled_q = params.is("scaled_q", "to"),
                .rounds_scores = params.is("scores", "to"),
                .rounds_partials = params.is("partials", "to")};
  if (params.is("weights", "f32")) recipe.weights.relative = kThreeTf32Products;
  return recipe;
}

}  // namespace

Reader::Reader(const Call& call) : Geometry(call), recipe(recipe_of(call.params)) {
  if (!call.inputs.contains("k_scale")) return;
  k_scale = call["k_scale"].value(0, 0);
  v_scale = call["v_scale"].value(0, 0);
  // A kernel may dequantize its cache to the output's format, which a power of two leaves exact.
  const auto error_of = [&](double scale) {
    return scale == pow2(floor_log2(scale)) ? 0x1p-23 : 2 * recipe.output.relative;
  };
  recipe.key_error += error_of(k_scale);
  recipe.value_error += error_of(v_scale);
}

ref::attention::KeysAndValues Reader::keys(const KeyHead& head, std::pair<int64_t, int64_t> span) const {
  ref::attention::KeysAndValues keys{{span.second, head_dim}, {span.second, head_dim}};
  if (recipe.has_fp8_scores) keys.quanta.resize(span.second);
  const auto read = [&](const Tensor& tensor, double scale, int64_t key, Vectors& vectors) {
    const std::span<double> values = vectors.values[key];
    tensor.get_values({line_of(head, key), 0}, values);
    if (scale != 1) std::ranges::for_each(values, [&](double& value) { value *= scale; });
    vectors.measure(key);
  };
  const Tensor& k = call[k_name];
  const Tensor& v = call[v_name];
  parallel_for(span.second - span.first, head_dim, [&](int64_t index) {
    const int64_t key = span.first + index;
    read(k, k_scale, key, keys.k);
    read(v, v_scale, key, keys.v);
    if (recipe.has_fp8_scores) keys.quanta[key] = ref::attention::quantum_of(keys.k.values[key]);
  });
  keys.k.finish();
  keys.v.finish();
  return keys;
}

QueryBlock Reader::block(const KeyHead& head, int64_t first, int64_t count) const {
  QueryBlock block;
  for (int64_t index = first; index < std::min(first + count, query_count(head)); ++index)
    block.sights.push_back(sight_of(block.queries.emplace_back(query(head, index))));
  return block;
}

Vectors Reader::vectors(const std::string& name, std::span<const Query> queries) const {
  const Tensor& tensor = call[name];
  Vectors vectors(std::ssize(queries), head_dim);
  for (int64_t row = 0; row < std::ssize(queries); ++row) {
    tensor.get_values({line_of(queries[row]), 0}, vectors.values[row]);
    vectors.measure(row);
  }
  return vectors;
}

}  // namespace lastbit::attention
