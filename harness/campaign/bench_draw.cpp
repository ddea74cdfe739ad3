// The distribution of drawn calls. docs/evidence/performance.md gives it in words.
#include <algorithm>
#include <cmath>

#include "harness/campaign/bench_call.h"

namespace lastbit {
namespace {

constexpr int64_t kLeastDrawnBytes = 32 << 20;
constexpr int64_t kMostAimedBytes = 256 << 20;
constexpr int64_t kMostDrawnBytes = int64_t{1} << 32;  // Only given extents come near it.

int64_t log_uniform(int64_t least, int64_t most, Rng& rng) {
  const double share = static_cast<double>(rng.below(1 << 30)) / (1 << 30);
  return std::llround(static_cast<double>(least) *
                      std::pow(static_cast<double>(most) / static_cast<double>(least), share));
}

Value any_of_values(const ValueSet& values, Rng& rng) { return values[rng.below(values.size())]; }

std::vector<Value> listed_values(const Workload& workload, const Param& param) {
  std::vector<Value> values;
  for (const std::string& setting : workload.settings) {
    const auto [name, words] = split_setting(setting);
    if (name != param.name) continue;
    values.clear();
    for (const std::string& word : split(words, ',')) {
      if (const std::optional<Value> value = param.try_parse(word)) values.push_back(*value);
    }
  }
  return values;
}

// Every parameter but the shape. A choice that the workload does not list leaves its default
// once in `rarity` times, so that some calls are plain and some have many options on.
Params draw_options(const Space& space, const Workload& workload, Rng& rng) {
  const int rarity = rng.pick({16, 6, 2});
  Params params(*space.op);
  for (std::size_t i = 0; i < space.constraints.size(); ++i) {
    const Param& param = space.op->params[i];
    params.set(i, space.constraints[i].empty() ? space.default_at(params, i)
                                               : any_of_values(space.constraints[i], rng));
    if (!space.is_free(i) || param.name == space.op->extended_by) continue;
    const int64_t choices = space.choice_count(i);
    if (const std::vector<Value> listed = listed_values(workload, param); !listed.empty()) {
      params.set(i, listed[rng.below(std::ssize(listed))]);
    } else if (choices > 1 && rng.one_in(rarity)) {
      params.set(i, (params.at(i) + 1 + rng.below(choices - 1)) % choices);
    }
  }
  return params;
}

int64_t draw_width(Rng& rng) {
  const int64_t layer = rng.pick({768,  1024, 1536, 2048,  2560,  2880,  3072,  3584,  4096,  4096,  5120,
                                  6144, 7168, 8192, 11008, 12288, 13824, 14336, 16384, 18432, 18944, 28672});
  const int64_t head = rng.pick({8, 16, 32, 56, 64, 80, 96, 128, 128, 192, 256, 384, 512, 576});
  const int64_t vocabulary =
      rng.pick({32000, 32064, 50257, 50304, 51865, 100352, 128256, 129280, 151936, 201088, 256000, 262144});
  const int kind = rng.between(1, 20);
  if (kind <= 9) return layer;
  if (kind <= 12) return head;
  if (kind <= 14) return vocabulary;
  if (kind <= 17) return log_uniform(64, 1 << 16, rng);
  if (kind == 18) return layer + rng.pick({-1, 1});
  return kind == 19 ? log_uniform(3, 64, rng) : log_uniform(1 << 16, 1 << 21, rng);
}

// Draws the free extents of the main input but one, and returns that one, which is to give the call its size.
std::optional<std::size_t> draw_shape(const Space& space, Params& params, Rng& rng) {
  std::vector<std::size_t> inner_first = space.op->extents();
  std::ranges::reverse(inner_first);
  // Any other, such as a count of groups, has little to do with the size, and keeps what the workload gave
  // it.
  const std::vector<std::string> dims = space.op->tensors(params).front().dims;
  std::erase_if(inner_first,
                [&](std::size_t i) { return std::ranges::count(dims, space.op->params[i].name) == 0; });
  const auto set = [&](std::size_t level, int64_t size) {
    if (level < inner_first.size() && space.is_free(inner_first[level])) params.set(inner_first[level], size);
  };
  const int64_t width = draw_width(rng);
  set(0, width);
  set(1, log_uniform(1, 64, rng));
  for (std::size_t level = 2; level < inner_first.size(); ++level)
    set(level, rng.pick({1, 1, 1, 2, 3, 8, 32}));
  std::size_t growing = 1;
  if (rng.one_in(20)) {
    growing = 0;  // A few rows.
  } else if (inner_first.size() > 2 && width <= 4096 && rng.one_in(2)) {
    growing = 2;  // Square matrices, as a sequence's scores are.
    set(1, width);
  }
  for (std::size_t turn = 0; turn < inner_first.size(); ++turn) {
    const std::size_t extent = inner_first[(growing + turn) % inner_first.size()];
    if (space.is_free(extent)) return extent;
  }
  return std::nullopt;
}

// Gives the extent the least size at which the call moves `aim` bytes, and half the time a round one.
void grow(BenchCall& call, std::size_t extent, int64_t aim, Rng& rng) {
  Params& params = call.test.params;
  const Params drawn = params;
  const auto falls_short = [&](int64_t size) {
    params = drawn;
    params.set(extent, size);
    params = call.space->fitted(params);
    return call.bytes() < aim;
  };
  int64_t size = 1;
  while (size < aim && falls_short(size)) size *= 2;
  for (int64_t step = size / 4; step > 0; step /= 2) size -= falls_short(size - step) ? 0 : step;
  falls_short(size > 512 && rng.one_in(2) ? round_up(size, 128) : size);
}

// No model reduces so long a row, and the reference would need one core for seconds.
bool has_vast_whole_rows(const Params& params) {
  const Op& op = params.op();
  const Param& width = op.params[op.extents().back()];
  return params[width.name] > 1 << 22 &&
         (!op.axes || std::ranges::count(op.axes(params), width.name, &Axis::extent) == 0);
}

enum class Placing { dense, padded, sliced, one_offset, all_odd };

Layout draw_placement(Placing placing, const TensorSpec& spec, bool is_chosen, Rng& rng) {
  const int64_t unit = unit_bytes(*spec.format);
  const int64_t width = row_bytes(*spec.format, spec.shape.cols) / unit;
  Layout layout;
  if (placing == Placing::padded) layout.gap = round_up(width + 1, rng.pick({16, 128, 256}) / unit) - width;
  if (placing == Placing::sliced && is_chosen) {
    // One of two or three matrices that lie side by side, as a fused projection leaves them.
    const int64_t parts = rng.between(2, 3);
    layout = {.offset = rng.below(parts) * width % (256 / unit), .gap = (parts - 1) * width};
  }
  if (placing == Placing::all_odd || (placing == Placing::one_offset && is_chosen))
    layout.offset = rng.between(1, 7);
  if (placing == Placing::all_odd) layout.gap = rng.between(0, 9);
  // Between shorter rows, most of a gap would travel with them, and no kernel could come near a copy.
  if (width * unit < 128) layout.gap = 0;
  return layout;
}

void draw_placements(BenchCall& call, Rng& rng) {
  using enum Placing;
  const Placing placing = rng.one_in(2) ? dense : rng.pick({padded, sliced, sliced, one_offset, all_odd});
  const TensorSpecs specs = call.test.specs();
  const TensorSpec* chosen = &specs[rng.below(std::ssize(specs))];
  if (dense_bytes(*chosen) < dense_bytes(specs.front()) / 8) chosen = specs.data();
  for (const TensorSpec& spec : specs) {
    const Layouts allowed = call.space->layouts.of(spec.name);
    if (allowed == Layouts::contiguous || allowed == Layouts::column_major ||
        call.space->in_place.contains(spec.name))
      continue;
    Layout layout = draw_placement(placing, spec, &spec == chosen, rng);
    if (allowed == Layouts::aligned) {
      const int64_t vector = 16 / unit_bytes(*spec.format);
      layout = {round_up(layout.offset, vector), true, layout.gap / vector * vector};
    }
    call.test.layouts[spec.name] = layout;
  }
}

}  // namespace

BenchCall drawn_call(const Space& space, const Workload& workload, std::uint64_t seed, int64_t index) {
  constexpr int kAttempts = 1000;
  Rng rng(hash(hash(seed, space.op->name), index));
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    BenchCall call{{draw_options(space, workload, rng)}, &space, &workload};
    if (!space.op->conflict_in(space.fitted(call.test.params)).empty()) continue;
    const std::optional<std::size_t> growing = draw_shape(space, call.test.params, rng);
    call.test.params = space.fitted(call.test.params);
    if (growing) grow(call, *growing, log_uniform(kLeastDrawnBytes, kMostAimedBytes, rng), rng);
    if (!space.allows(call.test.params) || call.bytes() < kLeastDrawnBytes || call.bytes() > kMostDrawnBytes)
      continue;
    // Unless what was given leaves nothing else.
    if (attempt < kAttempts / 2 && has_vast_whole_rows(call.test.params)) continue;
    call = named_call(space, workload, call.test.params);
    draw_placements(call, rng);
    return call;
  }
  fail("{}: the values given leave no call of 32 MiB to 4 GiB. Leave an extent out, or --drawn",
       space.op->name);
}

}  // namespace lastbit
