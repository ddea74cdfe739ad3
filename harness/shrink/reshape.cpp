#include "harness/shrink/reshape.h"

#include "harness/draw/fill.h"
#include "harness/model/crop.h"

namespace lastbit {
namespace {

Tensor fitted(const Tensor& old, const TensorSpec& spec, bool keep_end) {
  if (old.format() == *spec.format) return cropped(old, spec.shape, keep_end);
  Tensor converted(*spec.format, old.shape());
  converted.generate([&](int64_t line, int64_t col) {
    return encode(*spec.format, old.value(line, col), Overflow::special);
  });
  return cropped(converted, spec.shape, keep_end);
}

}  // namespace

Case with_params(const Case& from, const Params& params, const PerTensor<Values>& values, bool keep_end) {
  Case next{.params = params,
            .thread_order = from.thread_order,
            .zero_gaps = from.zero_gaps.fitted_to(params),
            .config = from.config};
  for (const TensorSpec& spec : next.specs()) {
    if (from.layouts.contains(spec.name)) next.layouts[spec.name] = from.layout(spec.name);
    if (!spec.is_read()) continue;
    const auto old = from.inputs.find(spec.name);
    Tensor tensor =
        old == from.inputs.end() ? Tensor(*spec.format, spec.shape) : fitted(old->second, spec, keep_end);
    restrict_values(tensor, values.of(spec.name));
    next.inputs.emplace(spec.name, std::move(tensor));
  }
  return next;
}

Case folded(const Case& from, const Params& params, const PerTensor<Values>& values) {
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
    restrict_values(tensor, values.of(name));
  }
  return next;
}

}  // namespace lastbit
