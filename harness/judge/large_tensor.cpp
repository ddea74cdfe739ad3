#include "harness/judge/large_tensor.h"

#include <algorithm>
#include <utility>

namespace lastbit {
namespace {

constexpr int64_t kHugeGapBytes = 1 << 20;
// The bytes on each side of a row that stay with it, when rows move apart.
constexpr int64_t kMargin = 256;
// No memory is this large, so a tensor that would be larger needs no exact size.
constexpr int64_t kImpossibleBytes = int64_t{1} << 56;

// Adjacent indexes of the case, and where they are in the call.
struct Window {
  int64_t in_case;
  int64_t in_call;
  int64_t length;
};

// The windows of one dimension of a tensor. A cut of the extent falls where a tensor of that extent would
// end.
std::vector<Window> windows_of(const Case& test, std::size_t tensor, int64_t Shape::* dimension) {
  const ZeroGaps& zero_gaps = test.zero_gaps;
  const auto cut = [&](int64_t extent) {
    Params params = test.params;
    params.set(zero_gaps.extent, extent);
    return extent == 0 ? 0 : test.op().tensors(params)[tensor].shape.*dimension;
  };
  std::vector<Window> windows;
  int64_t first = 0;
  const auto add = [&](int64_t end) {
    if (end > first)
      windows.push_back(
          {cut(first), cut(zero_gaps.position(zero_gaps.extent, first)), cut(end) - cut(first)});
    first = end;
  };
  for (const ZeroGaps::Gap& gap : zero_gaps.gaps) add(gap.before);
  add(test.params[zero_gaps.extent]);
  return windows;
}

// A tensor's windows as runs of whole lines, and as runs of bytes within each line.
struct Grid {
  std::vector<Window> lines;
  std::vector<Window> bytes;
};

Grid grid_of(const Case& test, std::size_t tensor, const TensorSpec& spec, const Shape& large) {
  const Shape& small = spec.shape;
  Grid grid{{{0, 0, small.lines()}}, {{0, 0, row_bytes(*spec.format, small.cols)}}};
  const auto dimension = differing_dimension(small, large);
  if (dimension == nullptr) return grid;
  (dimension == &Shape::cols ? grid.bytes : grid.lines).clear();
  for (const auto [in_case, in_call, length] : windows_of(test, tensor, dimension)) {
    if (dimension == &Shape::cols) {
      grid.bytes.push_back({row_bytes(*spec.format, in_case), row_bytes(*spec.format, in_call),
                            row_bytes(*spec.format, length)});
    } else if (dimension == &Shape::batch) {
      // The window recurs for each index of the dimensions before the stretched one.
      int64_t times = 1;
      for (int i = 0; small.extent(i) == large.extent(i); ++i) times *= small.extent(i);
      for (int64_t i = 0; i < times; ++i) {
        grid.lines.push_back({(i * small.batch + in_case) / times * small.rows,
                              (i * large.batch + in_call) / times * small.rows, length / times * small.rows});
      }
    } else {
      for (int64_t b = 0; b < small.batch; ++b)
        grid.lines.push_back({b * small.rows + in_case, b * large.rows + in_call, length});
    }
  }
  return grid;
}

void add_rows(Grid grid, const Placement& place, int64_t width, int64_t large_width,
              LargeTensor& large_tensor) {
  const int64_t gap = std::min(place.pitch - width, large_tensor.pitch - large_width);
  const int64_t after = std::min(gap, kMargin);
  const int64_t before = std::min(gap - after, kMargin);
  Window& first = grid.bytes.front();
  first = {first.in_case - before, first.in_call - before, first.length + before};
  grid.bytes.back().length += after;
  const bool rows_stay_together = large_tensor.pitch == place.pitch && large_width == width;
  for (const Window& lines : grid.lines) {
    for (const Window& bytes : grid.bytes) {
      Pieces pieces{place.begin + lines.in_case * place.pitch + bytes.in_case,
                    lines.in_call * large_tensor.pitch + bytes.in_call,
                    bytes.length,
                    lines.length,
                    place.pitch,
                    large_tensor.pitch};
      if (rows_stay_together) pieces.bytes += (std::exchange(pieces.count, 1) - 1) * place.pitch;
      large_tensor.pieces.push_back(pieces);
    }
  }
}

// The bytes of each gap between rows that the arena leaves out.
int64_t surplus_gap(const Case& test, const TensorSpec& spec) {
  const Layout layout = test.layout(spec.name);
  const int64_t gap =
      layout.pitch_bytes(*spec.format, spec.shape.cols) - row_bytes(*spec.format, spec.shape.cols);
  const bool has_own_rows = layout.nesting == Nesting{} && layout.in_place_of.empty();
  return has_own_rows && gap >= kHugeGapBytes ? (gap / kMargin - 2) * kMargin : 0;
}

}  // namespace

int64_t Shape::* differing_dimension(const Shape& one, const Shape& other) {
  for (const auto dimension : {&Shape::batch, &Shape::rows, &Shape::cols}) {
    if (one.*dimension != other.*dimension) return dimension;
  }
  return nullptr;
}

bool is_large(const Case& test) {
  if (!test.zero_gaps.empty()) return true;
  // The widest elements have 8 bytes, and padding adds less than a vector.
  const auto may_be_huge = [](const auto& entry) { return entry.second.gap * 8 + 16 >= kHugeGapBytes; };
  return std::ranges::any_of(test.layouts, may_be_huge) &&
         std::ranges::any_of(test.specs(),
                             [&](const TensorSpec& spec) { return surplus_gap(test, spec) > 0; });
}

Case held_in_arena(const Case& test) {
  Case held{.params = test.params, .layouts = test.layouts};
  for (const TensorSpec& spec : test.specs()) {
    if (const int64_t surplus = surplus_gap(test, spec); surplus > 0)
      held.layouts[spec.name].gap -= surplus / unit_bytes(*spec.format);
  }
  return held;
}

std::vector<LargeTensor> plan_large_tensors(const Case& test, const std::vector<Placement>& places) {
  const TensorSpecs specs = test.specs();
  const TensorSpecs in_call = test.op().tensors(test.zero_gaps.applied_to(test.params));
  std::vector<LargeTensor> large_tensors;
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const TensorSpec& spec = specs[i];
    const Placement& place = places[i];
    const Shape& large = in_call[i].shape;
    const int64_t pitch = test.layout(spec.name).pitch_bytes(*spec.format, large.cols);
    if (place.in_place_of || (large == spec.shape && surplus_gap(test, spec) == 0)) continue;
    LargeTensor& large_tensor =
        large_tensors.emplace_back(LargeTensor{i, large.batch, large.rows, large.cols, pitch,
                                               kImpossibleBytes, large != spec.shape, spec.is_read()});
    large_tensor.view = View::of_rows(*spec.format, large, pitch);
    if (large.filled_lines() > kImpossibleBytes / std::max<int64_t>(pitch, 1)) continue;
    const int64_t large_width = row_bytes(*spec.format, large.cols);
    const int64_t end = large.elements() == 0 ? 0 : (large.lines() - 1) * pitch + large_width;
    const int64_t lead = place.begin - place.guard_begin;
    large_tensor.bytes = end + place.guard_end - place.end;
    large_tensor.pieces = {{place.guard_begin, -lead, lead}, {place.end, end, place.guard_end - place.end}};
    if (end > 0) {
      add_rows(grid_of(test, i, spec, large), place, row_bytes(*spec.format, spec.shape.cols), large_width,
               large_tensor);
    }
  }
  return large_tensors;
}

}  // namespace lastbit
