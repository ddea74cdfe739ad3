// The steps by which a layout shrinks.
#pragma once

#include "harness/model/layout.h"
#include "harness/model/preconditions.h"

namespace lastbit {

// With all that `layouts` does not ask for taken away.
Layout simplified(const Layout& layout, Layouts layouts);

// Each is strictly simpler, and among `layouts` if the old one is. The boldest comes first.
std::vector<Layout> simpler_layouts(const Layout& old, Layouts layouts);

}  // namespace lastbit
