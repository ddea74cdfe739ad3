#include "harness/user_op/edge_values.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "harness/draw/fill.h"

namespace lastbit {
namespace {

using Row = std::span<double>;
using RowPattern = void (*)(Row, const Format&, Rng&);

double uniform(Rng& rng) { return static_cast<double>(rng.next() >> 11) * 0x1p-53; }
double any_sign(Rng& rng) { return rng.one_in(2) ? 1 : -1; }

// Of either sign, with an exponent from `least` to `most`.
double any_size_of(double fraction, int least, int most, Rng& rng) {
  const double sign = any_sign(rng);
  return sign * fraction * pow2(rng.between(least, most));
}

void scaled_normal(Row row, int exponent, Rng& rng) {
  for (double& value : row) value = rng.normal() * pow2(exponent);
}

void normal_row(Row row, const Format&, Rng& rng) { scaled_normal(row, 0, rng); }
void zero_row(Row row, const Format&, Rng&) { std::ranges::fill(row, 0); }
void row_of_ones(Row row, const Format&, Rng&) { std::ranges::fill(row, 1); }

// Squares as small as an eps, or smaller.
void tiny_row(Row row, const Format& format, Rng& rng) {
  scaled_normal(row, rng.between(std::clamp(format.emin() + 2, -17, -5), -5), rng);
}

// Exponentials overflow, and so do 16-bit squares.
void large_row(Row row, const Format&, Rng& rng) { scaled_normal(row, rng.between(2, 12), rng); }

void near_one(Row row, const Format&, Rng& rng) {
  for (double& value : row) value = 1 + rng.normal() / 8;
}

void shares(Row row, const Format&, Rng& rng) {
  for (double& value : row) value = uniform(rng);
}

void any_magnitudes(Row row, const Format&, Rng& rng) {
  for (double& value : row) value = pow2(rng.between(-10, 7));
  for (double& value : row) value *= rng.normal();
}

// A maximum that starts at 0, or that meets padding, is wrong for these.
void negative_row(Row row, const Format&, Rng& rng) {
  const double offset = rng.pick({0.0, 1.0, 8.0, 30.0, 200.0, 20'000.0});
  for (double& value : row) value = -offset - std::abs(rng.normal()) * std::max(offset / 64, 1.0);
}

void constant_row(Row row, const Format&, Rng& rng) {
  std::ranges::fill(row, any_size_of(rng.pick({1.0, 3.0, 1 + uniform(rng)}), -6, 8, rng));
}

// A variance from the mean of squares cancels here.
void far_from_zero(Row row, const Format& format, Rng& rng) {
  const double mean = round_to(format, any_size_of(1 + uniform(rng), -2, 7, rng));
  const double spread = std::abs(mean) * pow2(-rng.between(6, 14));
  const double step = pow2(floor_log2(mean) - format.fraction_bits);
  // A spread under the format's step is that of a few elements, each one step away.
  const double share_apart = spread * spread / (step * step);
  for (double& value : row)
    value = mean + (spread >= step               ? spread * rng.normal()
                    : uniform(rng) < share_apart ? any_sign(rng) * step
                                                 : 0);
  if (spread < step) row[rng.below(std::ssize(row))] = mean + step;
}

// These sum exactly in any order, so that one lost term among thousands shows. They have ties, too.
void small_integers(Row row, const Format&, Rng& rng) {
  const int most = rng.pick({1, 2, 3, 7, 15});
  const int least = rng.pick({-most, -most, 0, 1});
  for (double& value : row) value = rng.between(least, most);
}

void powers_of_two(Row row, const Format&, Rng& rng) {
  const bool has_signs = !rng.one_in(3);
  for (double& value : row) value = has_signs ? any_size_of(1, -2, 2, rng) : pow2(rng.between(-2, 2));
}

// One term outweighs the rest, in a place that a loop or a mask may miss.
void spike(Row row, const Format& format, Rng& rng) {
  rng.pick<RowPattern>({zero_row, row_of_ones, normal_row, normal_row, small_integers})(row, format, rng);
  const double height = pow2(rng.between(2, 11));
  row[edge_position(std::ssize(row), rng)] = rng.pick({1, 1, 1, -1, 3}) * height;
}

// It sweeps an activation, and makes a running maximum change in each tile, or never.
void ramp(Row row, const Format&, Rng& rng) {
  const double reach = rng.pick({1.0, 4.0, 8.0, 8.0, 24.0, 128.0, -4.0, -24.0, -128.0});
  const auto count = static_cast<double>(row.size());
  for (std::size_t i = 0; i < row.size(); ++i)
    row[i] = reach * (2 * (static_cast<double>(i) + uniform(rng)) / count - 1);
}

// Whole tiles are masked: at the start, at the end, or all but one element.
void masked_row(Row row, const Format& format, Rng& rng) {
  normal_row(row, format, rng);
  const int64_t edge = edge_position(std::ssize(row), rng);
  const int64_t sides = 1 + rng.below(3);
  if ((sides & 1) != 0) std::ranges::fill(row.first(edge), -HUGE_VAL);
  if ((sides & 2) != 0) std::ranges::fill(row.subspan(edge + 1), -HUGE_VAL);
}

constexpr std::array<RowPattern, 18> kRowPatterns{
    normal_row,     tiny_row,      tiny_row,     large_row,    large_row,     shares,
    any_magnitudes, negative_row,  negative_row, constant_row, far_from_zero, far_from_zero,
    small_integers, powers_of_two, spike,        spike,        spike,         ramp};

RowPattern any_pattern(Values values, Rng& rng) {
  if (!values.implies(Values::finite) && rng.one_in(5)) return masked_row;
  return kRowPatterns[rng.below(std::ssize(kRowPatterns))];
}

// `down` lays each row of the pattern along a column, for sums over rows.
void fill_strips(Tensor& tensor, Values values, bool down, Rng& rng,
                 const std::function<RowPattern()>& pattern) {
  const Format& format = tensor.format();
  const Shape& shape = tensor.shape();
  if (shape.elements() == 0) return;
  // Restricting would give a value that is too small any other size, and spoil the pattern.
  const double least = values.implies(Values::moderate) ? pow2(std::max(format.emin(), -20)) : 0;
  const double most =
      values.implies(Values::moderate) ? pow2(std::min(format.emax(), 20) - 1) * 1.5 : HUGE_VAL;
  std::vector<double> row(down ? shape.lines() : shape.cols);
  std::vector<Code> codes(row.size());
  for (int64_t i = 0; i < (down ? shape.cols : shape.lines()); ++i) {
    pattern()(row, format, rng);
    for (double& value : row)
      value = value == 0 ? 0 : std::copysign(std::clamp(std::abs(value), least, most), value);
    encode(format, row, format.has_inf() ? Overflow::special : Overflow::saturate, codes);
    tensor.set(down ? Strip{0, i, true} : Strip{i, 0}, codes);
  }
}

void fill_alike(Tensor& tensor, Values values, RowPattern pattern, Rng& rng) {
  fill_strips(tensor, values, false, rng, [=] { return pattern; });
}

// Most rows have one pattern, or each has its own, so that a value which leaks into the next row shows.
void fill_aimed(Tensor& tensor, Values values, Rng& rng) {
  const RowPattern usual = any_pattern(values, rng);
  const int quarters_apart = rng.pick({0, 0, 1, 4});
  fill_strips(tensor, values, tensor.shape().lines() > 1 && rng.one_in(6), rng, [&]() -> RowPattern {
    if (rng.below(4) >= quarters_apart) return usual;
    return rng.one_in(5) ? zero_row : any_pattern(values, rng);
  });
}

// Masks of any density, or that end at an edge as padding does.
void fill_mask(Tensor& tensor, Rng& rng) {
  const int eighths = rng.pick({0, 1, 4, 4, 7, 8, -1, -1});
  int64_t length = 0;
  tensor.generate([&](int64_t, int64_t col) -> Code {
    if (col == 0) length = edge_position(tensor.shape().cols + 1, rng);
    return (eighths < 0 ? col < length : rng.below(8) < eighths) ? 1 : 0;
  });
}

void fill_few_integers(Tensor& tensor, Rng& rng) {
  const int most = rng.pick({1, 3, 15, 127});
  tensor.generate([&](int64_t, int64_t) {
    return encode(tensor.format(), rng.between(-most, most), Overflow::saturate);
  });
}

struct RealInput {
  Tensor* tensor;
  Values values;
};

using RealInputs = std::vector<RealInput>;

void all_normal(const RealInputs& inputs, Rng& rng) {
  for (const auto [tensor, values] : inputs) fill_alike(*tensor, values, normal_row, rng);
}

void all_exact(const RealInputs& inputs, Rng& rng) {
  for (const auto [tensor, values] : inputs)
    fill_alike(*tensor, values, rng.pick<RowPattern>({small_integers, small_integers, powers_of_two}), rng);
}

void one_aimed(const RealInputs& inputs, Rng& rng) {
  const RealInput* aimed = &inputs[rng.one_in(2) ? 0 : rng.below(std::ssize(inputs))];
  for (const RealInput& input : inputs) {
    if (&input == aimed) continue;
    fill_alike(*input.tensor, input.values,
               rng.pick<RowPattern>({normal_row, normal_row, near_one, row_of_ones, powers_of_two}), rng);
  }
  fill_aimed(*aimed->tensor, aimed->values, rng);
}

// A sum of two inputs is tiny or far from zero only if both are.
void all_alike(const RealInputs& inputs, Rng& rng) {
  const RowPattern pattern = any_pattern(inputs.front().values, rng);
  const std::uint64_t seed = rng.next();
  const bool are_equal = rng.one_in(3);
  for (const auto [tensor, values] : inputs) {
    Rng own(are_equal ? seed : rng.next());
    const bool is_like_first = tensor->shape() == inputs.front().tensor->shape();
    fill_alike(*tensor, values, is_like_first ? pattern : rng.pick<RowPattern>({normal_row, pattern}), own);
  }
}

}  // namespace

int64_t edge_position(int64_t extent, Rng& rng) {
  const int64_t tile = int64_t{1} << rng.between(0, floor_log2(static_cast<double>(extent)));
  const int64_t tiles = (extent - 1) / tile;
  const int64_t before = rng.below(2);
  const int64_t edge = rng.pick({int64_t{1}, tiles, rng.below(tiles + 1)}) * tile - before;
  return std::clamp<int64_t>(rng.pick({int64_t{0}, extent - 1, extent - 1, edge, edge, rng.below(extent)}), 0,
                             extent - 1);
}

std::vector<Fill> edge_fills(const Format& format, Values values) {
  if (format == formats::boolean) return {fill_mask};
  if (format.is_integer())
    return {fill_few_integers, [](Tensor& tensor, Rng& rng) { fill_normal(tensor, rng); }};
  return {[values](Tensor& tensor, Rng& rng) { fill_aimed(tensor, values, rng); }};
}

std::vector<JointFill> joint_edge_fills(const PerTensor<Values>& values) {
  std::vector<JointFill> fills;
  for (const auto fill :
       {all_normal, all_exact, one_aimed, one_aimed, one_aimed, one_aimed, all_alike, all_alike}) {
    fills.emplace_back([=](const Params& params, Tensors& inputs, Rng& rng) {
      RealInputs reals;
      for (const TensorSpec& spec : params.op().tensors(params)) {
        if (spec.is_read() && !spec.own_draw && !spec.format->is_integer())
          reals.push_back({&inputs.at(spec.name), values.of(spec.name)});
      }
      if (!reals.empty()) fill(reals, rng);
    });
  }
  return fills;
}

}  // namespace lastbit
