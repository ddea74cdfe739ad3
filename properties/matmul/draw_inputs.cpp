// The families of inputs (docs/reference/ops/matmul.md, "Inputs with one right answer"). A large operand has
// a few drawn rows, and copies of them in any order.
#include <algorithm>
#include <numeric>

#include "harness/draw/fill.h"
#include "properties/matmul/matmul.h"

namespace lastbit::matmul {
namespace {

// The products that a case may take, where each is judged on its own.
constexpr int64_t kMostRangedTerms = 1 << 19;
constexpr int64_t kMostDrawnElements = 1 << 17;  // In one operand.
constexpr int kLargestBias = 7;

// How to draw the rows of one operand.
struct Rows {
  enum class Kind { whole, normal, positive, any_code };

  Kind kind = Kind::whole;
  int least = -1;  // Of the whole numbers. With -1, none is 0.
  int most = 1;
  int64_t nonzero = INT64_MAX;
  bool turns = false;  // The second half has the other sign, so that only the sums on the way are large.
  int exponent = 0;
};

// The total of one sign, in whole numbers, up to which the call rounds nothing.
int64_t exact_room(const ref::MatmulRecipe& recipe) {
  if (recipe.to->is_integer()) return INT32_MAX;
  if (recipe.has_narrow_partials) return (2 << recipe.to->fraction_bits) - 1;
  const bool is_narrow = recipe.accumulate == ref::Accumulate::fp8;
  return (2 << (is_narrow ? ref::kFp8Accumulator : ref::kF32Accumulator).fraction_bits) - 1;
}

int largest_whole(const ref::ElementType& type) {
  const Format& format = *type.format;
  if (format.is_integer()) return static_cast<int>(format.max_code());
  // Beyond 16 bits a row would not be tame.
  return (2 << std::min(type.is_tf32 ? 10 : format.fraction_bits, 14)) - 1;
}

std::pair<Rows, Rows> draw_exact_family(const Product& product, Rng& rng) {
  enum class Family { signs, sparse, heavy, turning, wide };
  using enum Family;
  const int64_t room = exact_room(product.recipe) - (product.has_bias ? kLargestBias : 0);
  Rows a;
  Rows b;
  // Where there is little room, larger numbers would leave few terms.
  const Family family = room < product.a.terms && !rng.one_in(4)
                            ? signs
                            : rng.pick({signs, signs, sparse, heavy, turning, turning, wide});
  if (family == heavy || family == turning) {
    a = b = {.least = -3, .most = 8};
    a.turns = family == turning;
  } else if (family == wide) {
    const bool in_a = rng.one_in(2);
    Rows& rows = in_a ? a : b;
    rows.most =
        static_cast<int>(std::min<int64_t>(largest_whole((in_a ? product.a : product.b).type), room / 2));
    rows.least = -rows.most;
  }
  a.nonzero = std::max<int64_t>(room / a.most / b.most, 1);
  if (family == sparse || family == wide) a.nonzero = std::min<int64_t>(a.nonzero, rng.pick({4, 32, 256}));
  if (product.a.type.format->storage_bits >= 16) a.exponent = rng.between(-6, 0);
  return {a, b};
}

std::pair<Rows, Rows> draw_ranged_family(const Product& product, Rng& rng) {
  using enum Rows::Kind;
  const bool is_loose =
      product.recipe.has_narrow_partials || product.recipe.accumulate == ref::Accumulate::fp8;
  if (rng.one_in(product.exact ? 4 : 2) || (is_loose && !product.exact && product.a.terms > 256))
    return {{.kind = any_code, .nonzero = 1}, {.kind = any_code}};
  const Rows rows{rng.pick({normal, normal, positive})};
  return {rows, rows};
}

class OperandDraw {
 public:
  OperandDraw(const Operand& operand, const Rows& rows, Tensors& inputs, Rng& rng)
      : operand_(operand), rows_(rows), inputs_(inputs), elements_(inputs.at(operand.name)), rng_(rng) {}

  // Returns the line that each line is a copy of.
  std::vector<int64_t> draw(int64_t drawn_rows) {
    for (const ScaleTensor& scales : operand_.scale_tensors()) draw_scales(inputs_.at(scales.name), scales);
    // Rows that share their scales are copied only among themselves.
    const int64_t height = operand_.block_scales ? operand_.block_scales->height : 1;
    const int64_t band = height > 1 ? height : operand_.rows;
    const int64_t bands = operand_.matrices * ceil_div(operand_.rows, band);
    const int64_t drawn = std::max<int64_t>(drawn_rows / bands, 2);
    std::vector<int64_t> sources(operand_.lines());
    for (int64_t line = 0; line < operand_.lines(); ++line) {
      const int64_t place = line % operand_.rows % band;
      sources[line] = place < drawn ? line : line - place + rng_.below(drawn);
      place < drawn ? draw_row(line) : copy_row(sources[line], line);
    }
    return sources;
  }

 private:
  // Whole numbers are divided by their scales, so that a wrong scale shows and the sums stay small.
  void draw_scales(Tensor& tensor, const ScaleTensor& scales) {
    if (rows_.kind != Rows::Kind::whole) return fill_usual_scales(tensor, rng_);
    const bool is_second = operand_.block_scales && scales.width == 0;
    const int spread = std::clamp(floor_log2(max_finite(elements_.format()) / rows_.most), 0, 2);
    if (is_second) return tensor.generate([&](int64_t, int64_t) { return code_of(tensor, pow2(shift_)); });
    shift_ = operand_.block_scales && operand_.row_scales ? rng_.between(-2, 2) : 0;
    tensor.generate(
        [&](int64_t, int64_t) { return code_of(tensor, pow2(-shift_ - rng_.between(0, spread))); });
  }

  static Code code_of(const Tensor& tensor, double value) {
    return encode(tensor.format(), value, Overflow::saturate);
  }

  double scale_at(int64_t line, int64_t col) const {
    double all = 1;
    for (const auto* scales : {&operand_.block_scales, &operand_.row_scales}) {
      if (!*scales) continue;
      const Element at = operand_.scale_of(**scales, line, col);
      all *= inputs_.at(at.tensor).value(at.line, at.col);
    }
    return all;
  }

  Code draw_element(int64_t col, double unit) {
    const Format& format = elements_.format();
    if (rows_.kind == Rows::Kind::any_code) {
      const Code code =
          rng_.one_in(4) ? edge_code(format, rng_) : static_cast<Code>(rng_.next()) & format.storage_mask();
      // Most products of any two bf16 values would overflow or vanish.
      return restricted(format, code,
                        format.exponent_bits == 8 && !rng_.one_in(8) ? Values::moderate : Values::finite);
    }
    if (rows_.kind != Rows::Kind::whole) {
      const double value = rng_.normal() * (format.is_integer() ? 32 : 1);
      return code_of(elements_, rows_.kind == Rows::Kind::positive ? std::fabs(value) : value);
    }
    const int whole = rows_.least == -1 ? 2 * rng_.between(0, 1) - 1 : rng_.between(rows_.least, rows_.most);
    return code_of(elements_, whole * (rows_.turns && 2 * col >= operand_.terms ? -unit : unit));
  }

  // The ends of a sum and the edges of tiles are where terms get lost.
  int64_t draw_place() {
    const int64_t terms = operand_.terms;
    const int64_t tile = int64_t{8} << rng_.below(6);
    const int64_t any = rng_.below(terms);
    const int64_t near_end = any % tile;
    return std::clamp<int64_t>(rng_.pick({any, any, any, any, any / tile * tile, any / tile * tile - 1,
                                          near_end, terms - 1 - near_end}),
                               0, terms - 1);
  }

  void draw_row(int64_t line) {
    const int64_t terms = operand_.terms;
    const auto unit_at = [&](int64_t col) { return pow2(rows_.exponent) / scale_at(line, col); };
    if (rows_.nonzero < terms) {
      for (int64_t i = 0; i < rows_.nonzero; ++i) {
        const int64_t col = i == 1 ? terms - 1 : i == 2 ? 0 : draw_place();
        elements_.set(line, col, draw_element(col, unit_at(col)));
      }
      return;
    }
    const int64_t block = operand_.block > 0 ? operand_.block : terms;
    for (int64_t first = 0; first < terms; first += block) {
      const double unit = unit_at(first);
      const bool is_signs = rows_.kind == Rows::Kind::whole && rows_.least == -1;
      const std::array signs{code_of(elements_, unit), code_of(elements_, -unit)};
      codes_.resize(std::min(block, terms - first));
      for (int64_t i = 0; i < std::ssize(codes_); ++i)
        codes_[i] = is_signs ? signs[rng_.next() & 1] : draw_element(first + i, unit);
      elements_.set(Strip{line, first}, codes_);
    }
  }

  void copy_row(int64_t source, int64_t line) {
    std::ranges::copy(elements_.row(source), elements_.row(line).begin());
    const std::optional<ScaleTensor>& scales =
        operand_.block_scales ? operand_.block_scales : operand_.row_scales;
    if (!scales || scales->height != 1) return;
    Tensor& tensor = inputs_.at(scales->name);
    for (int64_t col = 0; col < operand_.terms; col += scales->width > 0 ? scales->width : operand_.terms) {
      const Element from = operand_.scale_of(*scales, source, col);
      const Element to = operand_.scale_of(*scales, line, col);
      tensor.set(to.line, to.col, tensor.at(from.line, from.col));
    }
  }

  const Operand& operand_;
  const Rows& rows_;
  Tensors& inputs_;
  Tensor& elements_;
  Rng& rng_;
  int shift_ = 0;  // The exponent of a scale that lies over the scales of blocks.
  std::vector<Code> codes_;
};

void draw_bias(Tensor& bias, const Rows& a, const std::vector<int64_t>& sources, Rng& rng) {
  const int64_t cols = bias.shape().cols;
  bias.generate([&](int64_t line, int64_t col) {
    const int64_t source = sources[line * cols + col];
    if (source != line * cols + col) return bias.at(line, source % cols);
    const double value =
        a.kind == Rows::Kind::whole ? rng.between(-kLargestBias, kLargestBias) : rng.normal();
    return encode(bias.format(), value * pow2(a.exponent), Overflow::saturate);
  });
}

// Kernels for large shapes must also keep a NaN or an Inf to its own row or column.
void plant_special_value(Tensor& tensor, Rng& rng) {
  const std::vector<Code> codes = special_codes(tensor.format());
  const Code code = codes[rng.below(std::ssize(codes))];
  const int64_t line = rng.below(tensor.shape().lines());
  tensor.set(line, rng.one_in(2) ? 0 : rng.below(tensor.shape().cols), code);
}

}  // namespace

void fill_usual_scales(Tensor& scales, Rng& rng) {
  scales.generate([&](int64_t, int64_t) {
    const double fraction = 1 + static_cast<double>(rng.below(1 << 23)) * 0x1p-23;
    return encode(scales.format(), fraction * pow2(rng.between(-4, 1)), Overflow::saturate);
  });
}

bool draw_inputs(const Params& params, Tensors& inputs, Rng& rng) {
  const Product product(params);
  const auto& [a, b, has_bias, recipe, exact] = product;
  const double products =
      static_cast<double>(a.rows) * static_cast<double>(b.lines()) * static_cast<double>(a.terms);
  if (a.rows == 0 || b.rows == 0 || a.terms == 0) return false;
  const bool is_small = products <= kMostRangedTerms && (a.rows + b.lines()) * a.terms <= kMostDrawnElements;
  if (is_small && rng.one_in(2)) return false;

  // A model is told from a range only by inputs that round.
  const bool is_ranged = exact ? !rng.one_in(4) : rng.one_in(is_small ? 3 : 5);
  const auto [a_rows, b_rows] =
      is_ranged ? draw_ranged_family(product, rng) : draw_exact_family(product, rng);
  const auto drawn_rows = is_ranged ? static_cast<int64_t>(std::sqrt(kMostRangedTerms / a.terms))
                                    : std::clamp<int64_t>(kMostDrawnElements / a.terms, 4, 256);
  OperandDraw(a, a_rows, inputs, rng).draw(is_small ? a.rows : drawn_rows);
  const std::vector<int64_t> sources =
      OperandDraw(b, b_rows, inputs, rng).draw(is_small ? b.lines() : drawn_rows);
  if (has_bias) draw_bias(inputs.at("bias"), a_rows, sources, rng);
  if (!is_small && rng.one_in(8)) plant_special_value(inputs.at(rng.pick({"a", "b"})), rng);
  if (b.has_groups) group_spec(params).own_draw(inputs.at("group"), rng);
  return true;
}

}  // namespace lastbit::matmul
