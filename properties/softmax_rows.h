// A call of softmax, row by row: which elements are visible, and what the reference makes of them.
#pragma once

#include <cmath>

#include "harness/model/op.h"
#include "properties/softmax_inputs.h"
#include "reference/softmax_ranges.h"

namespace lastbit::softmax_rows {

// A call's parameters and inputs, looked up once.
struct Setup {
  explicit Setup(const Call& call)
      : call(call),
        x(call["x"]),
        lengths(call.params.on("lengths") ? &call["lengths"] : nullptr),
        mask(call.params.on("mask") ? &call["mask"] : nullptr),
        to(call.params.format("to")),
        scale(call.params.real("scale")),
        visibility(softmax_inputs::visibility_of(call.params)),
        dropout(softmax_inputs::dropout_of(call.params)),
        drop_into_sign(call.params.is("dropped", "sign")),
        empty_is_nan(call.params.is("empty_row", "nan")),
        fast(call.params.is("math", "fast")) {}

  bool any_mask() const { return dropout.generator == ref::Generator::unknown && dropout.probability > 0; }
  Code code(double value) const { return encode(to, value, Overflow::special); }

  ref::RowIndex place_of(int64_t line) const {
    const Shape& shape = x.shape();
    return {call.position("batch", line / shape.rows), call.position("rows", line % shape.rows),
            call.position("rows", shape.rows), shape.cols};
  }

  Call call;
  const Tensor& x;
  const Tensor* lengths;
  const Tensor* mask;
  const Format& to;
  float scale;
  ref::Visibility visibility;
  ref::Dropout dropout;
  bool drop_into_sign;
  bool empty_is_nan;
  bool fast;
};

struct Row {
  Row(const Setup& setup, int64_t line)
      : at(setup.place_of(line)),
        length(setup.lengths != nullptr ? std::llround(setup.lengths->value(0, line / setup.x.shape().rows))
                                        : at.cols),
        visible(at.cols),
        scores(at.cols, -INFINITY) {
    for (int64_t col = 0; col < at.cols; ++col) {
      if (!setup.visibility.shows(at, length, col) ||
          (setup.mask != nullptr && setup.mask->at(line, col) == 0))
        continue;
      visible[col] = true;
      scores[col] = static_cast<float>(setup.x.value(line, col));
    }
    exact = ref::softmax(scores, setup.scale);
    if (setup.fast && exact.kind == ref::RowKind::ordinary) ranges = ref::softmax_ranges(scores, setup.scale);
  }

  bool may_overflow() const { return ranges && ranges->may_overflow; }

  ref::RowIndex at;
  int64_t length;
  std::vector<bool> visible;
  std::vector<float> scores;
  ref::SoftmaxRow exact;
  std::optional<ref::SoftmaxRanges> ranges;  // For an ordinary row under math=fast.
};

// The row that an element of y or of lse belongs to.
inline int64_t line_of(const Call& call, const Element& element) {
  return element.tensor == "y" ? element.line : element.line * call.params["rows"] + element.col;
}

std::vector<Preset> presets();

}  // namespace lastbit::softmax_rows
