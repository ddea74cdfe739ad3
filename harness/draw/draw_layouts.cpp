#include "harness/draw/draw_layouts.h"

#include <algorithm>

namespace lastbit {
namespace {

enum class LayoutStyle { contiguous, aligned, one_apart, one_odd, all_odd, odd_alike, odd_pitches };

Layout draw_layout(const Format& format, bool odd, bool padded, Choices& choices) {
  const int64_t per_vector = 16 / unit_bytes(format);
  Layout layout{.pad_rows = padded};
  if (padded && choices.one_in(4)) layout.offset = per_vector * (1 + choices.below(3));
  // A slice of a wider tensor: the fast path, and yet its rows must not be taken for one.
  if (padded && choices.below(3) > 0) layout.gap = per_vector * (1 + choices.below(3));
  if (!odd) return layout;
  // Bit 0 moves the base and bit 1 the pitch: an aligned first row says nothing about the second.
  const int64_t what = 1 + choices.below(3);
  if ((what & 1) != 0) layout.offset = 1 + choices.below(per_vector - 1);
  if ((what & 2) != 0) layout.gap = 1 + choices.below(per_vector + 1);
  return layout;
}

// Offsets and pitches.
std::map<std::string, Layout> draw_rows(LayoutStyle style, const TensorSpecs& specs, Choices& choices) {
  using enum LayoutStyle;
  std::map<std::string, Layout> layouts;
  if (style == contiguous) return layouts;
  if (style == odd_alike) {
    // The same slice of each tensor. A kernel may then peel its rows and keep to vectors.
    const Layout shared = draw_layout(*specs.front().format, true, choices.one_in(2), choices);
    for (const TensorSpec& spec : specs) layouts[spec.name] = shared;
    return layouts;
  }
  if (style == odd_pitches) {
    // The first columns of wider tensors, each of another width.
    for (const TensorSpec& spec : specs) layouts[spec.name] = {.gap = choices.below(18)};
    return layouts;
  }
  const TensorSpec* chosen = &specs[choices.below(std::ssize(specs))];
  if (style == one_apart)
    return {{chosen->name, draw_layout(*chosen->format, choices.one_in(2), true, choices)}};
  for (const TensorSpec& spec : specs) {
    const bool odd = style == all_odd || (style == one_odd && &spec == chosen);
    layouts[spec.name] = draw_layout(*spec.format, odd, style == aligned || !choices.one_in(3), choices);
  }
  return layouts;
}

// A part of a tensor that is larger in its outer dimensions. Half of the gaps keep every row as aligned as it
// was.
void draw_slice(const TensorSpec& spec, Nesting& nesting, Choices& choices) {
  const int64_t per_vector = 16 / unit_bytes(*spec.format);
  for (int level = 2; level < spec.shape.rank; ++level) {
    if (choices.below(4) == 0) continue;
    const int64_t unit = choices.pick({per_vector, int64_t{1}});
    nesting.gaps[level - 2] = unit * (1 + choices.below(5));
  }
}

// The dimensions from `first` on, in any order.
void draw_order(int first, int rank, Nesting& nesting, Choices& choices) {
  for (int i = first; i + 1 < rank; ++i)
    std::swap(nesting.order[i], nesting.order[i + choices.below(rank - i)]);
}

// Mostly one oddity at a time, since a kernel that tests for one may take a slow and right path for all.
Nesting draw_nesting(Layouts layouts, const TensorSpec& spec, Choices& choices) {
  enum class Oddity { none, sliced, outer_order, transposed, permuted, stepped, repeated, all };
  using enum Oddity;
  const Oddity oddity = layouts == Layouts::sliced
                            ? choices.pick({none, sliced, sliced, outer_order})
                            : choices.pick({none, none, none, sliced, outer_order, transposed, transposed,
                                            permuted, stepped, repeated, all});
  const int rank = spec.shape.rank;
  Nesting nesting = oddity == transposed && rank > 1 ? Nesting::column_major() : Nesting();
  if (oddity == sliced || oddity == all) draw_slice(spec, nesting, choices);
  if (oddity == outer_order) draw_order(1, rank, nesting, choices);
  if (oddity == permuted || oddity == all) draw_order(0, rank, nesting, choices);
  if (oddity == stepped || oddity == all) nesting.step = choices.pick({2, 2, 3, 4});
  if (oddity == repeated && spec.role == Role::input && !spec.own_draw) {
    // The main input would be constant along a row, and show little else.
    const int64_t first = rank > 1 && !choices.one_in(4) ? 1 : 0;
    nesting.repeated = 1U << (first + choices.below(rank - first));
    if (choices.one_in(3)) nesting.repeated |= 1U << (rank - 1);
  }
  return nesting;
}

// Its base is aligned. Its columns are dense, padded to vectors, or any distance apart.
Layout draw_column_major(const TensorSpec& spec, Choices& choices) {
  Layout layout = draw_layout(*spec.format, false, choices.below(3) > 0, choices);
  if (choices.one_in(3)) layout.gap = 1 + choices.below(17);
  layout.nesting = Nesting::column_major();
  return layout;
}

bool has_any_layouts(const Space& space, const TensorSpecs& specs) {
  return std::ranges::all_of(
      specs, [&](const TensorSpec& spec) { return space.layouts.of(spec.name) == Layouts::any; });
}

}  // namespace

void misalign_one(const Space& space, Case& test, Choices& choices) {
  TensorSpecs specs = test.specs();
  if (!has_any_layouts(space, specs)) return;
  // Inputs are few beside the outputs, and are the ones that a caller slices.
  if (choices.one_in(2)) std::erase_if(specs, std::not_fn(&TensorSpec::is_read));
  const TensorSpec& odd = specs[choices.below(std::ssize(specs))];
  test.layouts = {{odd.name, draw_layout(*odd.format, true, false, choices)}};
}

void pad_rows_to_tiles(const Space& space, Case& test, Choices& choices) {
  if (space.op->extents().empty()) return;
  const TensorSpecs specs = test.specs();
  const std::size_t width = space.op->extents().back();
  const std::vector<Value>& edges = space.op->params[width].edges;
  const int64_t block =
      std::ranges::max(specs, {}, [](const TensorSpec& spec) { return spec.block.cols; }).block.cols;
  const bool has_blocks = block > 1 && block < test.params.at(width);
  if (!has_any_layouts(space, specs) || (edges.empty() && !has_blocks)) return;
  const int64_t tile = has_blocks && (edges.empty() || !choices.one_in(4)) ? block : choices.pick(edges);
  Params wider = test.params;
  wider.set(width, round_up(wider.at(width), tile));
  const TensorSpecs padded = space.op->tensors(wider);
  // Many short rows, each padded to a long tile, would take gigabytes.
  constexpr int64_t kMostElements = 1 << 21;
  if (wider == test.params || padded.size() != specs.size() || cost_of(wider) > kMostElements) return;
  test.layouts.clear();
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const Format& format = *specs[i].format;
    const int64_t gap = row_bytes(format, padded[i].shape.cols) - row_bytes(format, specs[i].shape.cols);
    if (gap > 0) test.layouts[specs[i].name] = {.gap = gap / unit_bytes(format)};
  }
}

std::map<std::string, Layout> draw_layouts(const Space& space, const TensorSpecs& specs, bool is_usual,
                                           Choices& choices) {
  using enum LayoutStyle;
  const auto all_are = [&](Layouts layouts) {
    return std::ranges::all_of(
        specs, [&](const TensorSpec& spec) { return space.layouts.of(spec.name) == layouts; });
  };
  if (all_are(Layouts::contiguous)) return {};
  if (all_are(Layouts::aligned)) return draw_rows(aligned, specs, choices);
  const LayoutStyle style = is_usual ? choices.pick({contiguous, contiguous, one_apart})
                                     : choices.pick({contiguous, contiguous, aligned, aligned, one_odd,
                                                     one_odd, one_odd, all_odd, odd_alike, odd_pitches});
  std::map<std::string, Layout> drawn = draw_rows(style, specs, choices);
  for (const TensorSpec& spec : specs) {
    switch (const Layouts layouts = space.layouts.of(spec.name)) {
      case Layouts::any: break;
      case Layouts::contiguous: drawn.erase(spec.name); break;
      case Layouts::aligned: drawn[spec.name] = draw_layout(*spec.format, false, true, choices); break;
      case Layouts::column_major: drawn[spec.name] = draw_column_major(spec, choices); break;
      default:
        Nesting& nesting = drawn[spec.name].nesting = draw_nesting(layouts, spec, choices);
        // An unused element would share its memory with a used one.
        if (space.op->spoil_unused) nesting.repeated = 0;
    }
  }
  return drawn;
}

void share_memory(const Space& space, Case& test) {
  test.put_in_place(space.in_place);
  for (const auto& [name, layout] : test.layouts) {
    if (layout.nesting.repeated != 0) repeat_along(layout.nesting.repeated, test.inputs.at(name));
  }
}

Layout simplest_layout(Layouts layouts) {
  return {.pad_rows = layouts == Layouts::aligned,
          .nesting = layouts == Layouts::column_major ? Nesting::column_major() : Nesting()};
}

void lay_out_simply(const Space& space, Case& test) {
  test.layouts.clear();
  for (const TensorSpec& spec : test.specs()) {
    if (const Layout layout = simplest_layout(space.layouts.of(spec.name)); layout != Layout{})
      test.layouts[spec.name] = layout;
  }
  test.put_in_place(space.in_place);
}

}  // namespace lastbit
