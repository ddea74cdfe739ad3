#include "harness/model/formula.h"

#include <algorithm>
#include <charconv>

#include "harness/base/text.h"
#include "harness/model/op.h"

namespace lastbit {
namespace {

constexpr int64_t kLargestInFormula = int64_t{1} << 48;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Bytes past ASCII are parts of Python's other letters.
bool is_in_word(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         static_cast<unsigned char>(c) >= 0x80;
}

class FormulaParser {
 public:
  using Kind = Formula::Kind;

  explicit FormulaParser(std::string_view source) : source_(source), rest_(source) {
    constexpr std::size_t kLongest = 256;  // Which also bounds the recursion.
    if (source.size() > kLongest) fail("'{}...' is over {} characters long", source.substr(0, 40), kLongest);
  }

  Formula sum() {
    Formula left = product();
    for (;;) {
      const bool adds = take("+");
      if (!adds && !take("-")) return left;
      left = joined(adds ? Kind::add : Kind::subtract, std::move(left), product());
    }
  }

  TensorFormula tensor() {
    TensorFormula tensor{std::string(word()), {}};
    while (take(".")) tensor.format += "." + std::string(word());
    if (tensor.format.empty()) expected("a format, as in bf16[M, N],");
    require("[");
    for (bool more = !take("]"); more; more = !take("]")) {
      if (!tensor.dims.empty() && !take(",")) expected("',' or ']'");
      tensor.dims.push_back(sum());
    }
    if (tensor.dims.size() > kMaxRank)
      fail("'{}' has {} dimensions, and the limit is {}", source_, tensor.dims.size(), kMaxRank);
    return tensor;
  }

  void require_end() {
    skip_spaces();
    if (!rest_.empty()) expected("the end");
  }

 private:
  static Formula joined(Kind kind, Formula left, Formula right) {
    Formula both{kind};
    both.operands.push_back(std::move(left));
    both.operands.push_back(std::move(right));
    return both;
  }

  Formula product() {
    Formula left = factor();
    for (;;) {
      const Kind kind = take("*")    ? Kind::multiply
                        : take("//") ? Kind::divide_down
                        : take("/")  ? Kind::divide
                                     : Kind::number;
      if (kind == Kind::number) return left;
      left = joined(kind, std::move(left), factor());
    }
  }

  Formula factor() {
    if (take("(")) return closed(sum());
    const std::string_view name = word();
    if (name.empty()) expected("a name or a whole number");
    if (is_digit(name.front())) return number(name);
    if (!take("(")) return {.kind = Kind::name, .name = std::string(name)};
    if (name == "min" || name == "max") {
      Formula left = sum();
      require(",");
      return closed(joined(name == "min" ? Kind::min : Kind::max, std::move(left), sum()));
    }
    if (name != "ceil") fail("'{}' calls {}. The functions: ceil(A/B), min(A, B), max(A, B)", source_, name);
    Formula quotient = closed(sum());
    if (quotient.kind != Kind::divide) fail("in '{}', ceil takes a division, as in ceil(N/128)", source_);
    quotient.kind = Kind::divide_up;
    return quotient;
  }

  Formula number(std::string_view digits) const {
    Formula constant;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), constant.number);
    if (end != digits.data() + digits.size())
      fail("'{}' has {}, which is no whole number. Write a product as 2*N", source_, digits);
    if (error != std::errc() || constant.number > kLargestInFormula)
      fail("'{}' has a number over 2^48", source_);
    return constant;
  }

  Formula closed(Formula inner) {
    require(")");
    return inner;
  }

  std::string_view word() {
    skip_spaces();
    const std::string_view found =
        rest_.substr(0, std::ranges::find_if_not(rest_, is_in_word) - rest_.begin());
    rest_.remove_prefix(found.size());
    return found;
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size())); }

  bool take(std::string_view sign) {
    skip_spaces();
    if (!rest_.starts_with(sign)) return false;
    rest_.remove_prefix(sign.size());
    return true;
  }

  void require(std::string_view sign) {
    if (!take(sign)) expected(text("'{}'", sign));
  }

  [[noreturn]] void expected(std::string_view what) const {
    fail("'{}' needs {} {}", source_, what, rest_.empty() ? "at its end" : text("before '{}'", rest_));
  }

  std::string_view source_;
  std::string_view rest_;
};

std::optional<__int128_t> combined(Formula::Kind kind, int64_t a, int64_t b) {
  using enum Formula::Kind;
  switch (kind) {
    case add: return a + b;
    case subtract: return a - b;
    case multiply: return static_cast<__int128_t>(a) * b;
    case min: return std::min(a, b);
    case max: return std::max(a, b);
    default: break;
  }
  if (b == 0 || (kind == divide && a % b != 0)) return std::nullopt;
  const bool is_whole = a % b == 0;
  const int64_t below = a / b - (!is_whole && (a < 0) != (b < 0) ? 1 : 0);
  return below + (kind == divide_up && !is_whole ? 1 : 0);
}

}  // namespace

Formula Formula::parse(std::string_view source) {
  FormulaParser parser(source);
  Formula formula = parser.sum();
  parser.require_end();
  return formula;
}

std::optional<int64_t> Formula::value(const Lookup& lookup) const {
  std::optional<__int128_t> result = kind == Kind::name ? lookup(name) : number;
  if (!operands.empty()) {
    const auto left = operands[0].value(lookup);
    const auto right = operands[1].value(lookup);
    result = left && right ? combined(kind, *left, *right) : std::nullopt;
  }
  if (!result || *result > kLargestInFormula || *result < -kLargestInFormula) return std::nullopt;
  return static_cast<int64_t>(*result);
}

std::vector<std::string> Formula::names() const {
  std::vector<std::string> all;
  if (kind == Kind::name) all.push_back(name);
  for (const Formula& operand : operands) std::ranges::move(operand.names(), std::back_inserter(all));
  return all;
}

std::vector<std::pair<std::string, Formula>> Formula::divisions() const {
  std::vector<std::pair<std::string, Formula>> all;
  if ((kind == Kind::divide || kind == Kind::divide_down) && operands[0].kind == Kind::name)
    all.emplace_back(operands[0].name, operands[1]);
  for (const Formula& operand : operands) std::ranges::move(operand.divisions(), std::back_inserter(all));
  return all;
}

TensorFormula TensorFormula::parse(std::string_view source) {
  FormulaParser parser(source);
  TensorFormula tensor = parser.tensor();
  parser.require_end();
  return tensor;
}

std::optional<int64_t> value_in(const Params& params, const Formula& formula) {
  return formula.value([&](const std::string& name) {
    const std::size_t index = params.op().index_of(name);
    const Param& param = params.op().params[index];
    return param.kind == Param::Kind::extent
               ? params.at(index)
               : std::strtoll(param.choices[params.at(index)].c_str(), nullptr, 10);
  });
}

Shape shape_in(const Params& params, const TensorFormula& tensor) {
  std::vector<int64_t> dims;
  dims.reserve(tensor.dims.size());
  for (const Formula& dim : tensor.dims)
    dims.push_back(std::max<int64_t>(value_in(params, dim).value_or(0), 0));
  return dims.empty() ? Shape::of(1) : Shape::from_dims(dims);
}

void require_whole_numbers(const Formula& formula, const Op& op) {
  for (const std::string& name : formula.names()) {
    for (const std::string& word : op.param(name).choices) {
      if (!integer(name, {0}, -kLargestInFormula, kLargestInFormula, "").try_parse(word))
        fail("{} serves as an extent, so its values must be whole numbers, and one is {}", name, word);
    }
  }
}

bool is_identifier(std::string_view word) {
  return !word.empty() && !is_digit(word.front()) && std::ranges::all_of(word, is_in_word);
}

const Format* format_named(std::string_view word) {
  static const std::vector<const Format*> kFormats = [] {
    std::vector<const Format*> all(all_formats().begin(), all_formats().end());
    all.insert(all.end(), {&formats::int64, &formats::boolean});
    return all;
  }();
  static const Param kNames = [] {
    Param names = choice("", {}, "");
    for (const Format* format : kFormats) names.choices.emplace_back(format->name);
    return names;
  }();
  const std::optional<Value> found = kNames.try_parse(word);
  return found ? kFormats[*found] : nullptr;
}

}  // namespace lastbit
