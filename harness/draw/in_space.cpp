#include "harness/draw/in_space.h"

#include <algorithm>

#include "harness/draw/fill.h"

namespace lastbit {

bool in_space(const Space& space, const Case& test) {
  const Params called = test.zero_gaps.applied_to(test.params);
  if (space.clamp(called) != called || !satisfies(test.inputs, space.values)) return false;
  return space.layouts == Layouts::any || std::ranges::all_of(test.specs(), [&](const TensorSpec& spec) {
           const Format& format = *spec.format;
           const Layout layout = test.layout(spec.name);
           const int64_t pitch = layout.pitch_bytes(format, spec.shape.cols);
           return layout.offset_bytes(format) % 16 == 0 &&
                  (space.layouts == Layouts::aligned ? pitch % 16 == 0
                                                     : pitch == row_bytes(format, spec.shape.cols));
         });
}

}  // namespace lastbit
