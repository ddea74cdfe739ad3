#include "harness/draw/in_space.h"

#include <algorithm>

#include "harness/draw/fill.h"

namespace lastbit {
namespace {

bool is_among(Layouts layouts, const TensorSpec& spec, const Layout& layout) {
  const Format& format = *spec.format;
  const View view = layout.view(format, spec.shape);
  const bool is_aligned = layout.offset_bytes(format) % 16 == 0;
  const int64_t pitch = layout.pitch_of(format, spec.shape);
  switch (layouts) {
    case Layouts::any: return view.is_rows();
    case Layouts::aligned: return view.is_rows() && is_aligned && pitch % 16 == 0;
    case Layouts::contiguous:
      return view.is_rows() && is_aligned && pitch == row_bytes(format, spec.shape.cols);
    case Layouts::sliced: return view.step() == view.unit && layout.nesting.repeated == 0;
    case Layouts::column_major: {
      if (view.rank == 1) return is_aligned && view.is_rows();
      View swapped = view;
      std::swap(swapped.extents[view.rank - 1], swapped.extents[view.rank - 2]);
      std::swap(swapped.strides[view.rank - 1], swapped.strides[view.rank - 2]);
      return is_aligned && (swapped.is_rows() || view.span() == 0);
    }
    default: return true;
  }
}

}  // namespace

bool in_space(const Space& space, const Case& test) {
  if (&test.op() != space.op) return false;
  const Params called = test.zero_gaps.applied_to(test.params);
  if (space.clamp(called) != called || !satisfies(test.inputs, space.values)) return false;
  return std::ranges::all_of(test.specs(), [&](const TensorSpec& spec) {
    const Layout layout = test.layout(spec.name);
    const auto input = space.in_place.find(spec.name);
    if (input != space.in_place.end()) return layout.in_place_of == input->second;
    return layout.in_place_of.empty() && is_among(space.layouts.of(spec.name), spec, layout);
  });
}

}  // namespace lastbit
