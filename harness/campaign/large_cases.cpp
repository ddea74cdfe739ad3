#include "harness/campaign/large_cases.h"

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "harness/draw/draw.h"
#include "harness/draw/draw_input.h"
#include "harness/draw/fill.h"
#include "harness/judge/extra_checks.h"
#include "harness/judge/large_tensor.h"

namespace lastbit {
namespace {

constexpr int kDraws = 200;
// Rows that lie apart are copied one by one.
constexpr int64_t kMostCopies = 4096;

// The first of some drawn cases that `enlarge` can use.
Case first_usable(const Space& space, std::uint64_t seed, int64_t index, const char* need,
                  const std::function<bool(Case&, Rng&, int draws)>& enlarge) {
  constexpr int64_t kMostElementsDrawn = 1 << 26;
  if (space.layouts.any_is([](Layouts layouts) { return layouts == Layouts::column_major; }))
    fail("it needs tensors that lie in rows, and not column_major ones");
  Rng rng(hash(hash(seed, need), index));
  int64_t elements = 0;
  for (int draws = 0; draws < kDraws && elements < kMostElementsDrawn; ++draws) {
    Case test = draw(space, rng.next(), index);
    for (auto& [name, layout] : test.layouts) layout.nesting = {};
    elements += cost_of(test.params);
    if (test.shape().elements() > 0 && enlarge(test, rng, draws)) return test;
  }
  fail("it needs {}", need);
}

std::optional<Axis> pick_free_axis(const Space& space, const Params& params, Rng& rng) {
  Axes axes = space.op->axes ? space.op->axes(params) : Axes();
  std::erase_if(axes, [&](const Axis& axis) { return !space.is_free(space.op->index_of(axis.extent)); });
  if (axes.empty()) return std::nullopt;
  return axes[rng.below(std::ssize(axes))];
}

double bytes_of(const Case& test, const TensorSpecs& specs) {
  double bytes = 0;
  for (const TensorSpec& spec : specs) {
    bytes += static_cast<double>(spec.shape.lines()) *
             static_cast<double>(test.layout(spec.name).pitch_bytes(*spec.format, spec.shape.cols));
  }
  return bytes;
}

// Moves the rows apart until the offset of one of them is `wrap`, or just over.
void spread(const TensorSpec& spec, int64_t wrap, int64_t row, Layout& layout) {
  constexpr int64_t kLeastPitch = 2 << 20;
  constexpr int64_t kMostAddressSpace = int64_t{1} << 40;
  const int64_t pitch = std::clamp(ceil_div(wrap, row), kLeastPitch, kMostAddressSpace / spec.shape.lines());
  // A multiple of 256 leaves the rows as aligned as they were drawn, and so picks the same kernel.
  layout.gap += round_up(pitch, 256) / unit_bytes(*spec.format);
}

// The indexes of the extent, which has `length`, at which a tensor's offsets pass `wrap`.
void add_wraps(const TensorSpec& large, const Shape& small, int64_t pitch, int64_t wrap, int64_t length,
               std::vector<int64_t>& places) {
  const Shape& shape = large.shape;
  const auto dimension = differing_dimension(shape, small);
  if (dimension == nullptr || shape.elements() == 0) return;
  const int64_t pitch_elements = pitch * 8 / large.format->storage_bits;
  // Counted in bytes, in elements with the gaps, and in elements without.
  const std::pair<int64_t, int64_t> counts[] = {
      {wrap * 8 / large.format->storage_bits, pitch_elements}, {wrap, pitch_elements}, {wrap, shape.cols}};
  for (const auto& [element, per_line] : counts) {
    const int64_t line = element / per_line;
    if (line >= shape.lines()) continue;
    const Shape at{shape.rank, line / shape.rows, line % shape.rows,
                   std::min(element % per_line, shape.cols - 1)};
    places.push_back(
        static_cast<int64_t>(static_cast<__int128_t>(at.*dimension) * length / shape.*dimension));
  }
}

int64_t copies_of(const Case& test) {
  int64_t copies = 0;
  for (const LargeTensor& large_tensor : plan_invocation(test, Poison::ones).large_tensors) {
    for (const Pieces& pieces : large_tensor.pieces) copies += pieces.count;
  }
  return copies;
}

}  // namespace

bool takes_zero_gaps(const Space& space) {
  return space.op->axes &&
         !space.values.any_is([](Values values) { return values.implies(Values::positive); }) &&
         !space.layouts.any_is([](Layouts layouts) { return layouts == Layouts::column_major; });
}

void fill_inputs(Case& test, const PerTensor<Values>& values, Rng& rng) {
  test.inputs.clear();  // First, since they may be vast.
  std::optional<Tensors> together = inputs_drawn_together(test.params, rng);
  test.inputs = together ? std::move(*together) : typical_inputs(test.specs(), rng);
  for (const TensorSpec& spec : test.specs()) {
    if (spec.is_read()) confine(spec, values.of(spec.name), test.inputs.at(spec.name));
  }
}

int64_t legal_length(const Space& space, Params params, std::size_t extent, int64_t least) {
  const std::optional<Params> longer = space.resized(params, extent, least);
  if (!longer) return 0;
  params.set(extent, longer->at(extent));
  return params == *longer ? params.at(extent) : 0;
}

void keep_around(std::vector<int64_t> places, int64_t margin, const Axis& axis, int64_t length, Case& test) {
  std::ranges::sort(places);
  test.zero_gaps = {axis.extent};
  int64_t kept = 0;
  int64_t end = 0;
  for (const int64_t place : places) {
    const int64_t first = std::max((place - margin) / axis.step * axis.step, end);
    if (first > end) test.zero_gaps.gaps.push_back({kept, first - end});
    end = std::min(round_up(place + margin + 1, axis.step), length);
    kept += end - first;
  }
  test.params.set(axis.extent, kept);
}

Case draw_with_huge_pitch(const Space& space, std::uint64_t seed, int64_t index, bool gaps_take_memory) {
  const auto is_dense = [&](const TensorSpec& spec) {
    return space.layouts.of(spec.name) == Layouts::contiguous;
  };
  if (!space.layouts.any_is([](Layouts layouts) { return layouts != Layouts::contiguous; }))
    fail("it needs gaps between rows");
  return first_usable(space, seed, index, "a tensor of 2 to 4,096 rows", [&](Case& test, Rng& rng, int) {
    TensorSpecs specs = test.specs();
    std::erase_if(specs, [&](const TensorSpec& spec) {
      return is_dense(spec) || space.in_place.contains(spec.name) || spec.shape.filled_lines() < 2 ||
             spec.shape.lines() > kMostCopies;
    });
    if (specs.empty()) return false;
    // A pitch that overflows alone, in every tensor, shows most faults. The rest hide behind a test of size.
    const bool boldest = !gaps_take_memory && index % 2 == 0;
    if (!boldest) specs = {specs[rng.below(std::ssize(specs))]};
    for (const TensorSpec& spec : specs) {
      const int64_t last = spec.shape.lines() - 1;
      const int64_t unit = boldest || rng.one_in(2) ? unit_bytes(*spec.format) : 1;
      const int64_t wrap = unit << (boldest ? 32 : rng.between(31, 32));
      const int64_t in_tile = std::min(last, int64_t{1} << rng.between(0, 7));
      spread(spec, wrap,
             boldest                             ? 1
             : gaps_take_memory || rng.one_in(2) ? last
                                                 : in_tile,
             test.layouts[spec.name]);
    }
    return true;
  });
}

Case draw_stretched(const Space& space, std::uint64_t seed, int64_t index, int bits) {
  // Leaves room for three f32 tensors. With 2^32 elements that is 60 GB.
  constexpr double kMostBytesAnElement = 14;
  constexpr int kRandomPlaces = 3;
  const int64_t wrap = int64_t{1} << bits;
  const char* need = "an extent that the op can stretch, and that is not given";
  return first_usable(space, seed, index, need, [&](Case& test, Rng& rng, int draws) {
    const std::optional<Axis> axis = pick_free_axis(space, test.params, rng);
    if (!axis) return false;
    const TensorSpecs small = test.specs();
    const int64_t drawn = test.params[axis->extent];
    // The main input, unless only another tensor has this extent.
    auto lead = std::ranges::find_if(
        small, [&](const TensorSpec& spec) { return std::ranges::count(spec.dims, axis->extent) > 0; });
    if (lead == small.end()) lead = small.begin();
    // Or a larger input of its kind, as keys are beside a few queries.
    for (auto other = lead; other != small.end(); ++other) {
      if (other->is_read() && other->format == lead->format &&
          std::ranges::count(other->dims, axis->extent) > 0 &&
          other->shape.elements() > lead->shape.elements())
        lead = other;
    }
    if (lead->shape.elements() == 0) return false;
    const int64_t slice = lead->shape.elements() / drawn;
    const int64_t elements = index % 4 == 3 ? wrap / unit_bytes(*lead->format) : wrap;
    if (axis->step > elements / slice) return false;
    // The drawn extent gives the tail, so that it is as ragged or as round as drawn ones are.
    const int64_t length = legal_length(
        space, test.params, space.op->index_of(axis->extent),
        round_up((elements + elements / 64) / slice, std::max<int64_t>(axis->step, 128)) + drawn);
    if (length == 0) return false;
    test.params.set(axis->extent, length);
    const TensorSpecs large = test.specs();
    if (bytes_of(test, large) > kMostBytesAnElement * static_cast<double>(wrap)) return false;

    std::vector<int64_t> places{0, length - 1};
    for (int i = 0; i < kRandomPlaces; ++i) places.push_back(rng.below(length));
    for (std::size_t i = 0; i < large.size(); ++i) {
      const int64_t pitch = test.layout(large[i].name).pitch_bytes(*large[i].format, large[i].shape.cols);
      for (const int64_t at : {wrap / 2, wrap})
        add_wraps(large[i], small[i].shape, pitch, at, length, places);
    }
    // Several thread blocks on each side.
    keep_around(places, ceil_div(std::min<int64_t>(8192, wrap / 256), slice), *axis, length, test);
    // Cheap cases are preferred, but given extents may leave none.
    const int leeway = draws / 32;
    if (test.zero_gaps.empty() || cost_of(test.params) > int64_t{1} << (20 + leeway) ||
        copies_of(test) > kMostCopies << leeway) {
      return false;
    }
    fill_inputs(test, space.values, rng);
    return true;
  });
}

Case draw_device_filling(const Space& space, std::uint64_t seed, int64_t index) {
  constexpr int64_t kElements = 1 << 22;
  return first_usable(space, seed, index, "an extent that is not given", [&](Case& test, Rng& rng, int) {
    const std::optional<Axis> axis = pick_free_axis(space, test.params, rng);
    if (!axis) return false;
    const int64_t drawn = test.params[axis->extent];
    const int64_t length = legal_length(space, test.params, space.op->index_of(axis->extent),
                                        drawn + round_up(kElements * drawn / cost_of(test.params), 128));
    test.params.set(axis->extent, length);
    if (length == 0 || cost_of(test.params) > 2 * kElements ||
        bytes_of(test, test.specs()) > 16.0 * kElements)
      return false;
    pick_for_extra_checks(test);
    fill_inputs(test, space.values, rng);
    return true;
  });
}

}  // namespace lastbit
