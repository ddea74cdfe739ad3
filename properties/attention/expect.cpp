// Queries are judged a few at a time, so that memory grows with the keys alone.
#include <optional>

#include "harness/base/parallel.h"
#include "properties/attention/attention.h"
#include "properties/attention/reader.h"
#include "reference/attention/backward.h"

namespace lastbit::attention {
namespace {

using ref::attention::Backward;
using ref::attention::Forward;
using ref::attention::Gradient;
using ref::attention::KeysAndValues;
using ref::attention::QueryResult;

constexpr int64_t kQueriesABlock = 32;

// Threads take whole key heads if those are many, and else share the work within each.
void for_each_key_head(const Reader& reader, const std::function<void(const KeyHead&)>& work) {
  const int64_t count = reader.key_head_count();
  if (count >= core_count() && count > 0)
    return parallel_for(count, cost(reader.call.params) / count,
                        [&](int64_t i) { work(reader.key_head(i)); });
  for (int64_t i = 0; i < count; ++i) work(reader.key_head(i));
}

int64_t cost_of_block(const KeysAndValues& keys) { return kQueriesABlock * 4 * (keys.k.values.rows() + 1); }

// A range that is wider than the values themselves is enforced, but counts as not judged.
bool is_too_wide(std::span<const double> values, std::span<const double> errors) {
  constexpr double kNextToNothing = 0x1p-20;
  double excess = 0;
  for (std::size_t col = 0; col < values.size(); ++col) excess += errors[col] - std::fabs(values[col]);
  return excess > kNextToNothing;
}

struct Leeway {
  bool is_open = false;
  bool may_not_be_finite = false;
};

void expect_near(Expected& output, int64_t line, int64_t col, double value, double error, Leeway leeway) {
  const auto code = [&](double of) { return encode(output.codes().format(), of, Overflow::special); };
  leeway.is_open ? output.open_within(line, col, code(value), code(value - error), code(value + error))
                 : output.within(line, col, code(value), code(value - error), code(value + error));
  if (leeway.may_not_be_finite) output.or_not_finite(line, col);
}

void leave_open(Expected& output, int64_t line) {
  for (int64_t col = 0; col < output.codes().shape().cols; ++col) output.anything(line, col, 0);
}

// A visible value that is not finite spoils its column, unless its weight may be taken for 0.
void expect_odd_values(const Reader& reader, const KeysAndValues& keys, const Forward& forward,
                       const QueryBlock& block, int64_t row, Expected& o) {
  const Sight& sight = block.sights[row];
  const int64_t line = reader.line_of(block.queries[row]);
  const Tensor& v = reader.call[reader.v_name];
  const Code nan = o.codes().format().nan_code();
  for (int64_t key = sight.first; key < sight.end; ++key) {
    if (keys.v.norms[key].is_finite || !sight.sees(key)) continue;
    const double weight = forward.weights[row][key - forward.first_key];
    if (weight * sight.dropout_factor(key, reader.recipe) < 0x1p-20) continue;
    const int64_t v_line = reader.line_of(reader.key_head_of(block.queries[row]), key);
    for (int64_t col = 0; col < reader.head_dim; ++col) {
      if (!std::isfinite(v.value(v_line, col))) o.exactly(line, col, nan);
    }
  }
}

void expect_lse(const QueryResult& result, const Element& at, Expected& lse) {
  using enum QueryResult::Kind;
  const auto code = [](double value) { return encode(formats::f32, value, Overflow::special); };
  if (result.kind == unbounded) return lse.anything(at.line, at.col, code(result.lse));
  if (result.kind == ordinary)
    return expect_near(lse, at.line, at.col, result.lse, result.lse_error, {false, result.may_not_be_finite});
  lse.exactly(at.line, at.col, code(result.kind == empty ? -INFINITY : NAN));
  if (result.may_not_be_finite) {
    lse.or_not_finite(at.line, at.col);
  } else {
    lse.or_exactly(at.line, at.col, code(INFINITY));
  }
}

void expect_block(const Reader& reader, const KeysAndValues& keys, const QueryBlock& block,
                  Expectations& want) {
  using enum QueryResult::Kind;
  const Forward forward(reader.recipe, reader.vectors("q", block.queries), block.sights, keys);
  const bool empty_is_nan = reader.call.params.is("empty_row", "nan");
  Expected& o = want["o"];
  for (int64_t row = 0; row < std::ssize(block.queries); ++row) {
    const QueryResult& result = forward.queries[row];
    const int64_t line = reader.line_of(block.queries[row]);
    expect_lse(result, reader.lse_of(block.queries[row]), want["lse"]);
    const Leeway leeway{is_too_wide(forward.o[row], forward.o_errors[row]), result.may_not_be_finite};
    for (int64_t col = 0; col < reader.head_dim; ++col) {
      const double value = forward.o[row][col];
      if (result.kind == poisoned || (result.kind == empty && empty_is_nan)) {
        o.exactly(line, col, o.codes().format().nan_code());
      } else if (result.kind == unbounded) {
        o.anything(line, col, encode(o.codes().format(), value, Overflow::special));
      } else {
        expect_near(o, line, col, value, forward.o_errors[row][col], leeway);
      }
    }
    if (result.kind == ordinary && result.sees_odd_value)
      expect_odd_values(reader, keys, forward, block, row, o);
  }
}

// A cache holds the keys of a sequence's own queries, so one with fewer is padding, as are spare tokens.
bool is_padding(const Geometry& geometry, int64_t batch) {
  return geometry.paged && geometry.sequences[batch].length < geometry.sequences[batch].rows;
}

void leave_padding_open(const Geometry& geometry, Expectations& want) {
  for (int64_t token = 0; token < geometry.call.params["tokens"] && geometry.heads > 0; ++token) {
    const std::optional<Query> query = geometry.query_at({"lse", token, 0});
    if (query && !is_padding(geometry, query->batch)) continue;
    leave_open(want["lse"], token);
    for (int64_t head = 0; head < geometry.heads; ++head)
      leave_open(want["o"], token * geometry.heads + head);
  }
}

void expect_gradient(const Gradient& gradient, int64_t row, double least_error, bool may_not_be_finite,
                     Expected& output, int64_t line) {
  if (gradient.is_unbounded[row] != 0) return leave_open(output, line);
  const Leeway leeway{is_too_wide(gradient.values[row], gradient.errors[row]), may_not_be_finite};
  for (int64_t col = 0; col < gradient.values.cols(); ++col) {
    const double error = gradient.errors[row][col];
    expect_near(output, line, col, gradient.values[row][col], error == 0 ? 0 : error + least_error, leeway);
  }
}

void expect_gradients(const Reader& reader, const KeyHead& head, Expectations& want) {
  constexpr int64_t kBlocksAWave = 16;
  constexpr int64_t kKeysATurn = 256;
  const Sequence& sequence = reader.sequences[head.batch];
  const KeysAndValues keys = reader.keys(head, sequence.used);
  const int64_t cols = reader.key_places(head.batch);
  const int64_t queries = reader.query_count(head);
  const bool empty_is_nan = reader.call.params.is("empty_row", "nan");
  const double least_for_dq =
      ref::attention::least_gradient_error(reader.recipe, static_cast<double>(cols), 1);
  Gradient dk(cols, reader.head_dim);
  Gradient dv(cols, reader.head_dim);
  bool may_not_be_finite = false;
  // The waves add to dk and dv in one order, however many threads there are.
  const int64_t wave_size = std::min<int64_t>(kBlocksAWave, core_count()) * kQueriesABlock;
  for (int64_t first = 0; first < queries; first += wave_size) {
    std::vector<std::optional<Backward>> wave(ceil_div(std::min(wave_size, queries - first), kQueriesABlock));
    parallel_for(std::ssize(wave), 2 * cost_of_block(keys), [&](int64_t index) {
      const QueryBlock block = reader.block(head, first + index * kQueriesABlock, kQueriesABlock);
      Backward& part = wave[index].emplace(reader.recipe, reader.vectors("q", block.queries),
                                           reader.vectors("do", block.queries), block.sights, keys,
                                           ref::attention::Sharing{reader.group, sequence.rows});
      part.may_not_be_finite |= empty_is_nan && part.has_empty_row;
      for (int64_t row = 0; row < std::ssize(block.queries); ++row)
        expect_gradient(part.dq, row, least_for_dq, part.may_not_be_finite, want["dq"],
                        reader.line_of(block.queries[row]));
    });
    parallel_for(ceil_div(cols, kKeysATurn), 4 * kKeysATurn * kQueriesABlock * std::ssize(wave),
                 [&](int64_t turn) {
                   for (const auto& part : wave)
                     part->add_to(dk, dv, turn * kKeysATurn, (turn + 1) * kKeysATurn);
                 });
    for (const auto& part : wave) may_not_be_finite |= part->may_not_be_finite;
  }
  const double least =
      ref::attention::least_gradient_error(reader.recipe, static_cast<double>(queries), reader.group);
  Expected& want_dk = want["dk"];
  Expected& want_dv = want["dv"];
  parallel_for(cols, 2 * reader.head_dim, [&](int64_t key) {
    expect_gradient(dk, key, least, may_not_be_finite, want_dk, reader.line_of(head, key));
    expect_gradient(dv, key, least, may_not_be_finite, want_dv, reader.line_of(head, key));
  });
}

}  // namespace

void expect_forward(const Call& call, Expectations& want) {
  const Reader reader(call);
  if (reader.paged) leave_padding_open(reader, want);
  for_each_key_head(reader, [&](const KeyHead& head) {
    if (is_padding(reader, head.batch)) return;
    const KeysAndValues keys = reader.keys(head, reader.sequences[head.batch].used);
    parallel_for(ceil_div(reader.query_count(head), kQueriesABlock), cost_of_block(keys), [&](int64_t index) {
      expect_block(reader, keys, reader.block(head, index * kQueriesABlock, kQueriesABlock), want);
    });
  });
}

void expect_backward(const Call& call, Expectations& want) {
  const Reader reader(call);
  for_each_key_head(reader, [&](const KeyHead& head) { expect_gradients(reader, head, want); });
}

}  // namespace lastbit::attention
