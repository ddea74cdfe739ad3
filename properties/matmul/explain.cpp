// Says which terms or which scale would account for a wrong element.
#include <algorithm>
#include <numeric>
#include <set>

#include "harness/base/text.h"
#include "properties/matmul/matmul.h"
#include "reference/matmul/dot_range.h"

namespace lastbit::matmul {
namespace {

// One element of y, with all that goes into it.
struct Dot {
  Dot(const Call& call, const Product& product, int64_t row, int64_t b_line)
      : a(product.a.factors(call.inputs, row)),
        b(product.b.factors(call.inputs, b_line)),
        bias(product.bias(call.inputs, b_line)),
        to(product.recipe.to),
        range(ref::dot_range(a, b, bias, product.recipe)),
        terms(ref::scaled_terms(a, b)),
        before(terms.size() + 1),
        got(call.outputs == nullptr ? range.value
                                    : call.outputs->at("y").value(row, b_line % product.b.rows)) {
    std::partial_sum(terms.begin(), terms.end(), before.begin() + 1);
    if (to->is_integer()) range.low = range.high = range.value;
  }

  bool lies_in(const ref::DotRange& ends, double shift = 0) const {
    return round_to(*to, ends.low + shift) <= got && got <= round_to(*to, ends.high + shift);
  }
  bool is_wrong() const { return std::isfinite(range.value) && std::isfinite(got) && !lies_in(range); }
  // Whether the kernel's result would be right for a sum that is larger by `shift`.
  bool fits(double shift) const { return lies_in(range, shift); }
  double sum(int64_t first, int64_t end) const { return before[end] - before[first]; }

  ref::Factors a;
  ref::Factors b;
  double bias;
  const Format* to;
  ref::DotRange range;
  std::vector<double> terms;
  std::vector<double> before;  // The sum of the terms before each.
  double got;
};

// The element, and some wrong ones beside it, which a true cause accounts for as well.
std::vector<Dot> wrong_dots(const Call& call, const Product& product, const Element& element, int64_t group) {
  constexpr int64_t kReach = 3;
  const int64_t first_line = group * product.b.rows;
  std::vector<Dot> dots{{call, product, element.line, first_line + element.col}};
  for (int64_t step = 1; step <= kReach; ++step) {
    const int64_t row = element.line ^ step;
    const int64_t col = element.col ^ step;
    if (col < product.b.rows) dots.emplace_back(call, product, element.line, first_line + col);
    if (row < product.a.rows && product.group_of(call.inputs, row) == group)
      dots.emplace_back(call, product, row, first_line + element.col);
  }
  dots.erase(std::remove_if(dots.begin() + 1, dots.end(), std::not_fn(&Dot::is_wrong)), dots.end());
  return dots;
}

using Run = std::pair<int64_t, int64_t>;  // The terms from the first to before the second.

// In sets, the smaller first, since one of many runs may fit by chance.
std::array<std::vector<Run>, 4> likely_runs(int64_t count) {
  std::array<std::vector<Run>, 4> sets;
  auto& [last_tiles, tiles, ends, singles] = sets;
  for (int64_t tile = 8; tile < 2 * count; tile *= 2) {
    last_tiles.emplace_back((count - 1) / tile * tile, count);
    for (int64_t first = 0; first < count; first += tile)
      tiles.emplace_back(first, std::min(first + tile, count));
  }
  for (int64_t i = 0; i < count; ++i) {
    ends.emplace_back(i, count);
    singles.emplace_back(i, i + 1);
  }
  return sets;
}

std::optional<std::string> blame_terms(const std::vector<Dot>& dots) {
  const std::vector<double>& terms = dots.front().terms;
  std::vector<int64_t> nonzero;
  for (int64_t i = 0; i < std::ssize(terms); ++i) {
    if (terms[i] != 0) nonzero.push_back(i);
  }
  for (const std::vector<Run>& runs : likely_runs(std::ssize(terms))) {
    std::set<std::tuple<int64_t, int64_t, double>> found;
    for (const Run& run : runs) {
      for (const double times : {-1, 1}) {
        const auto fits = [&](const Dot& dot) { return dot.fits(times * dot.sum(run.first, run.second)); };
        if (!std::ranges::all_of(dots, fits)) continue;
        found.emplace(*std::ranges::lower_bound(nonzero, run.first),
                      *(std::ranges::lower_bound(nonzero, run.second) - 1), times);
      }
    }
    if (found.size() != 1) continue;
    const auto [first, last, times] = *found.begin();
    const char* fate = times < 0 ? "lost" : "added twice";
    return first == last ? text("term {} of the sum seems {}", first, fate)
                         : text("terms {} to {} of the sum seem {}", first, last, fate);
  }
  return std::nullopt;
}

// The scales that weigh something in the element, each with what its terms would sum to if it were 1. A few
// suffice.
std::vector<std::pair<Element, double>> scales_in(const Operand& operand, int64_t line,
                                                  const ref::Factors& own, const ref::Factors& other) {
  constexpr std::size_t kMostScales = 4;
  std::vector<std::pair<Element, double>> found;
  for (const ScaleTensor& scales : operand.scale_tensors()) {
    ref::Factors unscaled = own;
    if (scales.width == 0) unscaled.scale = 1;
    if (scales.width > 0) std::ranges::fill(unscaled.block_scales, 1);
    const std::vector<double> terms = ref::scaled_terms(unscaled, other);
    const int64_t width = scales.width > 0 ? scales.width : operand.terms;
    for (int64_t first = 0; first < operand.terms && found.size() < kMostScales; first += width) {
      const auto under = std::span(terms).subspan(first, std::min(width, operand.terms - first));
      if (std::ranges::count(under, 0.0) < std::ssize(under))
        found.emplace_back(operand.scale_of(scales, line, first), std::reduce(under.begin(), under.end()));
    }
  }
  return found;
}

std::optional<std::string> blame_scale(const Call& call, const Dot& dot, const Element& scale, double sum) {
  constexpr int64_t kMostTried = 4096;
  const Tensor& scales = call[scale.tensor];
  const Shape& shape = scales.shape();
  const auto fits = [&](double other) {
    return dot.fits(sum * (other - scales.value(scale.line, scale.col)));
  };
  const std::string name = scale.tensor + shape.describe_index(scale.line, scale.col);
  for (int64_t at = 0; at < std::min(shape.elements(), kMostTried); ++at) {
    const Element other{scale.tensor, at / shape.cols, at % shape.cols};
    if (fits(scales.value(other.line, other.col)))
      return text("{} seems to stand in for {}", describe_element(call.inputs, other), name);
  }
  return fits(1) ? std::optional(name + " seems not to be applied") : std::nullopt;
}

std::optional<std::string> blame_ending(const std::vector<Dot>& dots) {
  const auto all = [&](const auto& holds) { return std::ranges::all_of(dots, holds); };
  if (all([](const Dot& dot) { return dot.fits(-dot.bias); })) return "the bias seems not to be added";
  if (all([](const Dot& dot) { return dot.fits(dot.bias); })) return "the bias seems to be added twice";
  const auto is_cut = [](const Dot& dot) {
    const double cut = dot.range.value - dot.got;
    return dot.got != 0 && cut / dot.got > 0 &&
           std::fabs(cut) < pow2(floor_log2(dot.got) - dot.to->fraction_bits);
  };
  if (dots.front().to->storage_bits == 16 && all(is_cut)) return "the sum seems to be cut, and not rounded";
  return std::nullopt;
}

// Narrower arithmetic that would make the elements right. One that allows nearly anything gives way to a
// suspect.
std::optional<std::string> hint_for(const Call& call, const std::vector<Dot>& dots, bool has_suspect) {
  const bool is_f32 = call.params.is("dtype", "f32") && call.params.is("dtype_b", "f32");
  const std::pair<std::vector<std::string>, const char*> looser[] = {
      {{"math=fast"}, "sum in another way than this model"},
      {{"order=any"}, "sum terms that are not consecutive"},
      {{"flush=1"}, "flush subnormal inputs"},
      {is_f32 ? std::vector<std::string>{"dtype=tf32", "dtype_b=tf32"} : std::vector<std::string>{},
       "round its inputs to tf32"},
      {{"accumulate=fp8_promoted"}, "use FP8 tensor cores, which keep 13 bits"},
      {{"accumulate=fp8"}, "leave its FP8 sums in 13 bits throughout"},
      {{"partials=to"}, "round partial sums to the output's format"}};
  for (const auto& [settings, meaning] : looser) {
    Params params = call.params;
    for (const std::string& setting : settings) {
      const std::vector<std::string> sides = split(setting, '=');
      params.set(sides[0], params.op().param(sides[0]).parse(sides[1]));
    }
    const Product product(params);
    const auto is_allowed = [&](const Dot& dot) {
      const auto retyped = [](const ref::ElementType& type, const ref::Factors& row) {
        return ref::Factors(type, row.values, row.block_scales, row.block, row.scale);
      };
      const ref::DotRange range = ref::dot_range(retyped(product.a.type, dot.a),
                                                 retyped(product.b.type, dot.b), dot.bias, product.recipe);
      return dot.lies_in(range) && !(range.is_open && has_suspect);
    };
    if (params != call.params && !product.exact && std::ranges::all_of(dots, is_allowed))
      return text("if the kernel is meant to {}, say so: {}", meaning, settings.front());
  }
  return std::nullopt;
}

std::string describe_products(const Call& call, const Dot& dot, int64_t row, int64_t b_line) {
  constexpr int64_t kShown = 3;
  std::vector<std::string> shown;
  int64_t nonzero = 0;
  for (int64_t i = 0; i < dot.a.size(); ++i) {
    if (static_cast<double>(dot.a.values[i]) * dot.b.values[i] == 0 || ++nonzero > kShown) continue;
    shown.push_back(describe_element(call.inputs, {"a", row, i}) + " times " +
                    describe_element(call.inputs, {"b", b_line, i}));
  }
  if (nonzero == 0) return "every product is 0";
  if (nonzero <= kShown) return join(shown, ", plus ");
  return text("{} that are not 0, the first of them {}", counted(nonzero, "product"), shown.front());
}

}  // namespace

std::vector<Fact> explain(const Call& call, const Element& element) {
  const Product product(call.params);
  const std::optional<int64_t> group = product.group_of(call.inputs, element.line);
  if (!group) return {{"input", "none: this row is padding"}};
  const int64_t b_line = *group * product.b.rows + element.col;
  const std::vector<Dot> dots = wrong_dots(call, product, element, *group);
  const Dot& dot = dots.front();
  std::vector<Fact> facts{{"input", describe_products(call, dot, element.line, b_line)}};
  if (product.b.has_groups)
    facts.push_back({"group", describe_element(call.inputs, {"group", 0, element.line})});

  auto scales = scales_in(product.a, element.line, dot.a, dot.b);
  std::ranges::copy(scales_in(product.b, b_line, dot.b, dot.a), std::back_inserter(scales));
  std::vector<std::string> described;
  described.reserve(scales.size());
  for (const auto& [scale, sum] : scales) described.push_back(describe_element(call.inputs, scale));
  if (!scales.empty()) facts.push_back({"scales", join(described)});
  if (product.has_bias)
    facts.push_back({"bias", describe_element(call.inputs, {"bias", *group, element.col})});
  facts.push_back({"sum", describe_value(dot.range.value) + ", before rounding"});
  if (!std::isfinite(dot.got) || !std::isfinite(dot.range.value)) return facts;

  const std::size_t without_guesses = facts.size();
  const auto guess = [&](const char* label, const std::optional<std::string>& cause) {
    if (cause) facts.push_back({.label = label, .text = *cause, .is_guess = true});
    return cause.has_value();
  };
  if (dot.is_wrong()) {
    if (!guess("suspect", blame_ending(dots))) guess("suspect", blame_terms(dots));
    for (const auto& [scale, sum] : scales) {
      if (guess("suspect", blame_scale(call, dot, scale, sum))) break;
    }
  }
  guess("hint", hint_for(call, dots, facts.size() > without_guesses));
  return facts;
}

}  // namespace lastbit::matmul
