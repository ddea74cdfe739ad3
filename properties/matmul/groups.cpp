// Drawn groups rise with the rows, as a router's sort leaves them. Padding fills the rest of a group's last
// `group_align` rows, and may follow the last group.
#include <algorithm>

#include "properties/matmul/matmul.h"

namespace lastbit::matmul {
namespace {

constexpr int64_t kPadding = -1;

void set_group(Tensor& group, int64_t row, int64_t value) { group.set(0, row, static_cast<Code>(value)); }

void draw_groups(Tensor& group, int64_t groups, int64_t align, Rng& rng) {
  const int64_t rows = group.shape().cols;
  const int64_t used = rng.one_in(4) ? rows - rng.below(rows / 4 + 2) : rows;
  const bool has_empty_groups = rng.one_in(2);
  std::ranges::fill(group.bytes(), 0xFF);
  int64_t first = 0;
  for (int64_t index = 0; index < groups && first < used; ++index) {
    const int64_t left = groups - index;
    if (has_empty_groups && rng.one_in(3) && (left > 1 || first > 0)) continue;
    int64_t size = left == 1 ? used : 1 + rng.below(ceil_div(2 * (used - first), left));
    if (rng.one_in(4)) {
      const int64_t tile = rng.pick({16, 64, 128});
      size = round_up(size, tile) + rng.between(-1, 1);
    }
    const int64_t end = std::min(first + size, used);
    for (int64_t row = first; row < end; ++row) set_group(group, row, index);
    first = round_up(end, align);
  }
}

void mend_groups(Tensor& group, int64_t groups, int64_t align) {
  int64_t current = -1;
  bool is_padding = false;
  for (int64_t row = 0; row < group.shape().cols; ++row) {
    const int64_t wanted = std::min(static_cast<int64_t>(group.value(0, row)), groups - 1);
    if (wanted < 0) {
      is_padding = true;
      if (row % align == 0) current = groups;  // No group may follow.
    } else if (row % align == 0 && wanted > current) {
      current = wanted;
      is_padding = false;
    } else if (is_padding && row % align == 0) {
      current = groups;
    }
    set_group(group, row, is_padding ? kPadding : current);
  }
}

}  // namespace

TensorSpec group_spec(const Params& params) {
  const int64_t groups = params["groups"];
  const int64_t align = params["group_align"];
  TensorSpec spec = along({"m"}, {"group", Role::input, &formats::int32, Shape::of(params["m"])});
  spec.own_draw = [=](Tensor& group, Rng& rng) { draw_groups(group, groups, align, rng); };
  spec.typical = spec.own_draw;
  spec.mend = [=](Tensor& group) { mend_groups(group, groups, align); };
  return spec;
}

void spoil_padding(const Params& params, Tensors& inputs) {
  const Product product(params);
  Tensor& a = inputs.at("a");
  const Code spoiled = a.format().has_nan() ? a.format().nan_code() : a.format().max_code();
  const std::vector<Code> codes(product.a.terms, product.a.type.is_tf32 ? spoiled >> 13 << 13 : spoiled);
  for (int64_t row = 0; row < product.a.rows; ++row) {
    if (!product.group_of(inputs, row)) a.set(Strip{row, 0}, codes);
  }
}

}  // namespace lastbit::matmul
