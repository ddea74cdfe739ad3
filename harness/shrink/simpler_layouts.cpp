#include "harness/shrink/simpler_layouts.h"

#include <algorithm>

#include "harness/draw/draw_layouts.h"

namespace lastbit {

Layout simplified(const Layout& layout, Layouts layouts) {
  if (!layout.in_place_of.empty()) return layout;
  Layout simplest = simplest_layout(layouts);
  simplest.pad_rows &= layout.pad_rows;
  // A saved case may lie otherwise than it is asked to.
  if (layout.nesting == Nesting{}) simplest.nesting = {};
  return simplest;
}

std::vector<Layout> simpler_layouts(const Layout& old, Layouts layouts) {
  const Layout simplest = simplified(old, layouts);
  std::vector<Layout> simpler;
  const auto add = [&](const auto& change) {
    Layout layout = old;
    change(layout);
    if (layout != old && std::ranges::count(simpler, layout) == 0) simpler.push_back(layout);
  };
  add([&](Layout& layout) { layout = simplest; });
  add([&](Layout& layout) { layout.nesting = simplest.nesting; });
  add([](Layout& layout) { layout.offset = 0; });
  add([](Layout& layout) { layout.gap = 0; });
  if (layouts != Layouts::aligned) {
    add([](Layout& layout) { layout.pad_rows = false; });
    if (layouts != Layouts::column_major)
      add([](Layout& layout) { layout.offset = std::min<int64_t>(layout.offset, 1); });
    add([](Layout& layout) { layout.gap = std::min<int64_t>(layout.gap, 1); });
  }
  // The simplest huge gap is one that overflows 32 bits alone, since the case then needs few rows.
  if (old.gap >= 1 << 18 && old.nesting == Nesting{})
    add([](Layout& layout) { layout.gap = (int64_t{1} << 32) + layout.gap % 256; });

  add([&](Layout& layout) { layout.nesting.order = simplest.nesting.order; });
  for (int i = 0; i + 1 < kMaxRank && layouts != Layouts::column_major; ++i) {
    if (old.nesting.order[i] > old.nesting.order[i + 1])
      add([&](Layout& layout) { std::swap(layout.nesting.order[i], layout.nesting.order[i + 1]); });
  }
  for (const int64_t most : {0, 1}) {
    add([&](Layout& layout) { layout.nesting.step = std::min(layout.nesting.step, most + 1); });
    for (std::size_t i = 0; i < old.nesting.gaps.size(); ++i)
      add([&](Layout& layout) { layout.nesting.gaps[i] = std::min(layout.nesting.gaps[i], most); });
  }
  for (int i = 0; i < kMaxRank; ++i) add([&](Layout& layout) { layout.nesting.repeated &= ~(1U << i); });
  return simpler;
}

}  // namespace lastbit
