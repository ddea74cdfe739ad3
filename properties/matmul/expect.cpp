// Equal rows are multiplied once. Rows of small whole numbers go through one f32 product, and only the rest
// are judged term by term.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "harness/base/parallel.h"
#include "properties/matmul/matmul.h"
#include "reference/matmul/dot_range.h"
#include "reference/matmul/whole_rows.h"

namespace lastbit::matmul {
namespace {

// The rows of an operand that differ in their elements, scales or bias.
struct DistinctRows {
  DistinctRows(const Product& product, const Operand& operand, const Tensors& inputs,
               const std::vector<int64_t>& lines) {
    const auto bias_of = [&](int64_t line) {
      return &operand == &product.b ? product.bias(inputs, line) : 0;
    };
    const std::vector<ScaleTensor> scale_tensors = operand.scale_tensors();
    using Key = std::pair<std::string_view, std::string>;
    const auto hash_of = [](const Key& key) {
      return hash(std::hash<std::string_view>()(key.first), std::hash<std::string>()(key.second));
    };
    std::unordered_map<Key, int64_t, decltype(hash_of)> seen;
    std::vector<int64_t> firsts;
    for (const int64_t line : lines) {
      const std::span bytes = inputs.at(operand.name).row(line);
      Key key{{reinterpret_cast<const char*>(bytes.data()), bytes.size()}, ""};
      const auto append = [&](auto value) {
        key.second.append(reinterpret_cast<const char*>(&value), sizeof value);
      };
      append(bias_of(line));
      for (const ScaleTensor& scales : scale_tensors) {
        const Tensor& tensor = inputs.at(scales.name);
        const int64_t count = scales.width == 0 ? 1 : ceil_div(operand.terms, scales.width);
        for (int64_t block = 0; block < count; ++block) {
          const Element at = operand.scale_of(scales, line, block * scales.width);
          append(tensor.at(at.line, at.col));
        }
      }
      const auto [entry, is_new] = seen.try_emplace(std::move(key), std::ssize(firsts));
      if (is_new) firsts.push_back(line);
      index.push_back(entry->second);
    }
    rows.resize(firsts.size());
    numbers = ZeroedArray<float>(size() * operand.terms);
    parallel_for(size(), operand.terms, [&](int64_t i) {
      Row& row = rows[i];
      row.bias = bias_of(firsts[i]);
      row.whole = ref::as_whole_numbers(row.factors.emplace(operand.factors(inputs, firsts[i])),
                                        std::span(numbers.begin() + i * operand.terms, operand.terms));
    });
  }

  int64_t size() const { return std::ssize(rows); }
  bool has_whole_rows() const {
    return std::ranges::any_of(rows, [](const Row& row) { return row.whole.has_value(); });
  }

  struct Row {
    std::optional<ref::Factors> factors;
    std::optional<ref::WholeRow> whole;
    double bias = 0;
  };
  std::vector<Row> rows;
  ZeroedArray<float> numbers;  // Of the whole rows, and zeros for the others.
  std::vector<int64_t> index;  // Into `rows`, for each of the lines.
};

// What one element may be.
struct Outcome {
  enum class Kind : std::uint8_t { exact, range, open_range, anything };

  Code code;
  Code low = code;
  Code high = code;
  Kind kind = Kind::exact;
  bool may_not_be_finite = false;
};

// `units` is the product of the rows' whole numbers, if they have any.
Outcome outcome_of(const Product& product, const DistinctRows::Row& a, const DistinctRows::Row& b,
                   double units) {
  using enum Outcome::Kind;
  const Format& to = *product.recipe.to;
  const auto code_of = [&](double value) { return encode(to, value, Overflow::special); };
  if (a.whole && b.whole) {
    const double value = units * a.whole->unit * b.whole->unit + b.bias;
    // Some kernels wrap around, and some saturate.
    if (to.is_integer())
      return {.code = code_of(value), .kind = round_to(to, value) == value ? exact : anything};
    if (ref::has_one_answer(*a.whole, *b.whole, units, b.bias, product.recipe)) return {code_of(value)};
  }
  if (product.exact && a.factors->is_finite && b.factors->is_finite) {
    const auto [apart, fused] =
        ref::exact_dot(*a.factors, *b.factors, b.bias, product.recipe, *product.exact);
    if (!std::isfinite(apart)) return {code_of(apart)};
    const Code low = code_of(std::min(apart, fused));
    const Code high = code_of(std::max(apart, fused));
    return {code_of(apart), low, high, low == high ? exact : range};
  }
  const ref::DotRange dot = ref::dot_range(*a.factors, *b.factors, b.bias, product.recipe);
  const Code low = code_of(dot.low);
  const Code high = code_of(dot.high);
  // The true sum is itself rounded, in doubles.
  return {code_of(std::isnan(dot.value) ? dot.value : std::clamp(dot.value, dot.low, dot.high)), low, high,
          low == high   ? exact
          : dot.is_open ? open_range
                        : range,
          dot.may_not_be_finite};
}

// Sets a row of y, in which column j has outcomes[index[j]]. `got` may be null.
void expect_row(Expected& y, int64_t row, const Outcome* outcomes, const std::vector<int64_t>& index,
                const Tensor* got) {
  using enum Outcome::Kind;
  const Format& to = y.codes().format();
  const Code magnitude = to.is_integer() ? to.storage_mask() : to.magnitude_mask();
  std::vector<Code> codes(index.size());
  if (got != nullptr) got->get({row, 0}, codes);
  bool is_plain = true;
  for (std::size_t col = 0; col < index.size(); ++col) {
    const Outcome& outcome = outcomes[index[col]];
    // The sign of a zero follows the order of the terms, so it is the kernel's.
    if (got == nullptr || ((outcome.code | codes[col]) & magnitude) != 0) codes[col] = outcome.code;
    is_plain &= outcome.kind == exact && !outcome.may_not_be_finite;
  }
  y.exactly({row, 0}, codes);
  for (int64_t col = 0; !is_plain && col < std::ssize(index); ++col) {
    const auto& [code, low, high, kind, may_not_be_finite] = outcomes[index[col]];
    if (kind == range) y.within(row, col, code, low, high);
    if (kind == open_range) y.open_within(row, col, code, low, high);
    if (kind == anything) y.anything(row, col, code);
    if (may_not_be_finite) y.or_not_finite(row, col);
  }
}

// Multiplies `count` of a's whole rows, from `first` on, by all of b's.
std::vector<double> whole_products(const DistinctRows& a, int64_t first, int64_t count, const DistinctRows& b,
                                   int64_t terms) {
  constexpr int64_t kTile = 256;
  constexpr int64_t kProductsAnElement = 64;
  std::vector<double> units(count * b.size());
  if (!a.has_whole_rows() || !b.has_whole_rows()) return units;
  const int64_t across = ceil_div(b.size(), kTile);
  const int64_t work = std::min(count, kTile) * std::min(b.size(), kTile) * terms / kProductsAnElement;
  parallel_for(ceil_div(count, kTile) * across, work, [&](int64_t tile) {
    const int64_t i = tile / across * kTile;
    const int64_t j = tile % across * kTile;
    ref::multiply_whole_numbers(a.numbers.begin() + (first + i) * terms, std::min(kTile, count - i),
                                b.numbers.begin() + j * terms, std::min(kTile, b.size() - j), terms,
                                &units[i * b.size() + j], b.size());
  });
  return units;
}

void expect_group(const Call& call, const Product& product, int64_t group, const std::vector<int64_t>& rows,
                  Expected& y) {
  constexpr int64_t kOutcomesAtOnce = 1 << 22;
  constexpr int64_t kColumnsATurn = 32;
  std::vector<int64_t> b_lines(product.b.rows);
  std::iota(b_lines.begin(), b_lines.end(), group * product.b.rows);
  const DistinctRows a(product, product.a, call.inputs, rows);
  const DistinctRows b(product, product.b, call.inputs, b_lines);
  const Tensor* got = call.outputs == nullptr ? nullptr : &call.outputs->at("y");
  const int64_t terms = product.a.terms;
  const int64_t turns = ceil_div(b.size(), kColumnsATurn);
  const int64_t panel = ceil_div(kOutcomesAtOnce, b.size());
  for (int64_t first = 0; first < a.size(); first += panel) {
    const int64_t count = std::min(panel, a.size() - first);
    const std::vector<double> units = whole_products(a, first, count, b, terms);
    ZeroedArray<Outcome> outcomes(units.size());
    parallel_for(count * turns, std::min(kColumnsATurn, b.size()) * terms / 4, [&](int64_t turn) {
      const int64_t i = turn / turns;
      const int64_t start = turn % turns * kColumnsATurn;
      for (int64_t j = start; j < std::min(start + kColumnsATurn, b.size()); ++j)
        outcomes[i * b.size() + j] =
            outcome_of(product, a.rows[first + i], b.rows[j], units[i * b.size() + j]);
    });
    parallel_for(std::ssize(rows), product.b.rows / 4, [&](int64_t at) {
      const int64_t i = a.index[at] - first;
      if (i >= 0 && i < count) expect_row(y, rows[at], &outcomes[i * b.size()], b.index, got);
    });
  }
}

}  // namespace

void expect(const Call& call, Expectations& want) {
  const Product product(call.params);
  Expected& y = want["y"];
  std::map<int64_t, std::vector<int64_t>> rows_by_group;
  for (int64_t row = 0; row < y.codes().shape().filled_lines(); ++row) {
    if (const std::optional<int64_t> group = product.group_of(call.inputs, row)) {
      rows_by_group[*group].push_back(row);
    } else {
      for (int64_t col = 0; col < product.b.rows; ++col) y.anything(row, col, 0);
    }
  }
  for (const auto& [group, rows] : rows_by_group) expect_group(call, product, group, rows, y);
}

}  // namespace lastbit::matmul
