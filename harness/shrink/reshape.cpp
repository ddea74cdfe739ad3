#include "harness/shrink/reshape.h"

#include <algorithm>

#include "harness/draw/fill.h"

namespace lastbit {
namespace {

// The part of `old` that fits `spec`: its start, or its end.
Tensor crop(const Tensor& old, const TensorSpec& spec, bool keep_end) {
  Tensor tensor(*spec.format, spec.shape);
  const Shape& from = old.shape();
  const auto source = [&](int64_t index, int64_t old_extent, int64_t extent) {
    return index + (keep_end ? std::max<int64_t>(old_extent - extent, 0) : 0);
  };
  tensor.generate([&](int64_t line, int64_t col) -> Code {
    const int64_t b = source(line / spec.shape.rows, from.batch, spec.shape.batch);
    const int64_t i = source(line % spec.shape.rows, from.rows, spec.shape.rows);
    const int64_t j = source(col, from.cols, spec.shape.cols);
    if (b >= from.batch || i >= from.rows || j >= from.cols) return 0;
    const Code code = old.at(b * from.rows + i, j);
    return old.format() == *spec.format ? code
                                        : encode(*spec.format, decode(old.format(), code), Overflow::special);
  });
  return tensor;
}

}  // namespace

Case with_params(const Case& from, const Params& params, Values values, bool keep_end) {
  Case next{
      .params = params, .thread_order = from.thread_order, .zero_gaps = from.zero_gaps.fitted_to(params)};
  for (const TensorSpec& spec : next.specs()) {
    if (from.layouts.contains(spec.name)) next.layouts[spec.name] = from.layout(spec.name);
    if (!spec.is_read()) continue;
    const auto old = from.inputs.find(spec.name);
    Tensor tensor =
        old == from.inputs.end() ? Tensor(*spec.format, spec.shape) : crop(old->second, spec, keep_end);
    restrict_values(tensor, values);
    next.inputs.emplace(spec.name, std::move(tensor));
  }
  return next;
}

Case folded(const Case& from, const Params& params, Values values) {
  Case next = with_params(from, params, values, false);
  for (auto& [name, tensor] : next.inputs) {
    const Tensor& old = from.inputs.at(name);
    const Shape& shape = tensor.shape();
    const Shape& old_shape = old.shape();
    if (old_shape.elements() == 0 || shape.elements() % old_shape.elements() != 0) continue;
    const int64_t spacing = shape.elements() / old_shape.elements();
    tensor.generate([&](int64_t line, int64_t col) -> Code {
      const int64_t at = line * shape.cols + col;
      return at % spacing != 0 ? 0 : old.at(at / spacing / old_shape.cols, at / spacing % old_shape.cols);
    });
    restrict_values(tensor, values);
  }
  return next;
}

}  // namespace lastbit
