#include "harness/shrink/bisect.h"

#include <algorithm>

#include "harness/model/crop.h"
#include "harness/model/legal_inputs.h"

namespace lastbit {
namespace {

int64_t elements_of(const Params& params) { return params.op().tensors(params).front().shape.elements(); }

std::optional<Case> half_of(const Case& test, const Half& half) {
  std::optional<Tensors> inputs = cropped_to(test.inputs, half);
  if (!inputs) return std::nullopt;
  return kept_legal(test,
                    {half.params, std::move(*inputs), test.layouts, test.thread_order, {}, test.config});
}

// The part that is as far through the case as the wrong element is through its tensor.
std::optional<Case> part_at(const Case& failing, const Element& wrong, const Space& space, int64_t elements) {
  const TensorSpecs specs = failing.specs();
  const Shape shape = std::ranges::find(specs, wrong.tensor, &TensorSpec::name)->shape;
  double ahead = (static_cast<double>(wrong.line * shape.cols + wrong.col) + 0.5) /
                 static_cast<double>(shape.elements()) * static_cast<double>(failing.shape().elements());
  std::optional<Case> part;
  bisect(failing.params, space, elements, [&](const Half& half) {
    const Case& whole = part ? *part : failing;
    const auto size = static_cast<double>(elements_of(half.params));
    const double skipped = half.is_end ? static_cast<double>(whole.shape().elements()) - size : 0;
    if (ahead < skipped || ahead >= skipped + size) return false;
    std::optional<Case> next = half_of(whole, half);
    if (!next) return false;
    ahead -= skipped;
    part = std::move(next);
    return true;
  });
  return part;
}

}  // namespace

std::optional<Tensors> cropped_to(const Tensors& tensors, const Half& half) {
  Tensors parts;
  for (const TensorSpec& spec : half.params.op().tensors(half.params)) {
    const auto whole = tensors.find(spec.name);
    if (whole == tensors.end()) continue;
    const Shape& from = whole->second.shape();
    if (!std::ranges::equal(spec.shape.dims(), from.dims(), std::less_equal())) return std::nullopt;
    parts.emplace(spec.name, cropped(whole->second, spec.shape, half.is_end));
  }
  return parts;
}

void bisect(Params params, const Space& space, int64_t elements,
            const std::function<bool(const Half&)>& take) {
  const auto cut = [&](std::size_t extent) {
    const Value size = params.at(extent);
    if (size < 2 || cost_of(params) <= elements) return false;
    const auto start = static_cast<Value>(std::bit_floor<std::uint64_t>(size - 1));
    for (const bool is_end : {false, true}) {
      Half half{params, is_end};
      half.params.set(extent, is_end ? size - start : start);
      half.params = space.fitted(half.params);
      if (half.params.at(extent) >= size || !space.allows(half.params) || !take(half)) continue;
      params = half.params;
      return true;
    }
    return false;
  };
  for (std::size_t i = 0; i < space.constraints.size(); ++i) {
    for (bool more = params.op().params[i].kind == Param::Kind::extent; more;) more = cut(i);
  }
}

Case bisected(Case failing, const Failure& failure, const Space& space, int64_t elements,
              const std::function<bool(const Case&)>& still_fails) {
  const auto take = [&](std::optional<Case> part) {
    if (!part || !still_fails(*part)) return false;
    failing = std::move(*part);
    return true;
  };
  if (failure.element) take(part_at(failing, *failure.element, space, elements));
  bisect(failing.params, space, elements, [&](const Half& half) { return take(half_of(failing, half)); });
  return failing;
}

}  // namespace lastbit
