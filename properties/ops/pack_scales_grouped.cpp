#include <algorithm>

#include "harness/base/parallel.h"
#include "properties/dims.h"
#include "properties/packed_scales.h"

namespace lastbit {
namespace {

constexpr int64_t kWord = ref::kScalesPerWord;
constexpr Value kMatching = -1;

std::vector<std::int32_t> sizes_in(const Tensor& ks) {
  std::vector<std::int32_t> sizes;
  ks.for_each(
      [&](int64_t line, int64_t col) { sizes.push_back(static_cast<std::int32_t>(ks.at(line, col))); });
  return sizes;
}

int64_t scale_rows(const std::vector<std::int32_t>& ks, int64_t group) {
  int64_t rows = 0;
  for (const std::int32_t k : ks) rows += ref::scale_count(k, group);
  return rows;
}

// The ways in which `groups` groups can share out `rows` rows of x.
struct Splits {
  int64_t groups;
  int64_t rows;

  // Any count of packed rows between these two belongs to some split.
  int64_t fewest_words() const { return groups == 0 ? 0 : ceil_div(rows, kWord); }
  int64_t most_words() const {
    const int64_t used = std::min(groups, rows);
    return groups == 0 ? 0 : used + (rows - used) / kWord;
  }

  // The rows of each group, in a random split whose packed rows are as near to `words` as can be.
  std::vector<int64_t> draw(int64_t words, bool with_empty_groups, Rng& rng) const {
    std::vector<int64_t> counts(groups);
    words = std::clamp(words, fewest_words(), most_words());
    if (words == 0) return counts;
    // Each group that is used has at least one word, and leaves up to three bytes of its last one spare.
    int64_t spare = words * kWord - rows;
    const int64_t fewest = std::max<int64_t>(ceil_div(spare, kWord - 1), 1);
    const int64_t most = std::min(groups, words);
    const int64_t used = with_empty_groups ? fewest + rng.below(most - fewest + 1) : most;
    for (int64_t word = 0; word < words; ++word) counts[word < used ? word : rng.below(used)] += kWord;
    for (int64_t group = 0; group < used; ++group) {
      const int64_t least = std::max<int64_t>(spare - (used - 1 - group) * (kWord - 1), 0);
      const int64_t taken = least + rng.below(std::min(spare, kWord - 1) - least + 1);
      counts[group] -= taken;
      spare -= taken;
    }
    for (int64_t i = groups - 1; i > 0; --i) std::swap(counts[i], counts[rng.below(i + 1)]);
    return counts;
  }
};

int64_t packed_rows(const Params& params) {
  if (params["packed_rows"] != kMatching) return params["packed_rows"];
  const Splits splits{params["batch"], params["rows"]};
  return (splits.fewest_words() + splits.most_words()) / 2;
}

enum class Sizes { typical, whole, ragged };

// Sizes that agree with both row counts, where some do.
Fill matching_sizes(const Params& params, Sizes style) {
  return [splits = Splits{params["batch"], params["rows"]}, words = packed_rows(params),
          each = static_cast<int>(params["group"]), style](Tensor& ks, Rng& rng) {
    const std::vector<int64_t> counts = splits.draw(words, style != Sizes::typical, rng);
    ks.generate([&](int64_t, int64_t group) {
      const bool cut = style == Sizes::ragged && counts[group] > 0;
      const int64_t missing = cut ? rng.pick({0, 1, each - 1, rng.between(0, each - 1)}) : 0;
      return static_cast<Code>(std::min<int64_t>(counts[group] * each - missing, INT32_MAX));
    });
  };
}

// As many short words as can be, whatever room `packed` has: a kernel must not guess the sizes from the
// shapes.
Fill scattered_sizes(const Params& params) {
  Params roomy = params;
  roomy.set("packed_rows", Splits{params["batch"], params["rows"]}.most_words());
  return matching_sizes(roomy, Sizes::typical);
}

TensorSpecs tensors(const Params& params) {
  return {along(kMatrix, scales_input(Shape::of(params["rows"], params["cols"]))),
          along({"batch"}, {"ks",
                            Role::input,
                            &formats::int32,
                            Shape::of(params["batch"]),
                            {matching_sizes(params, Sizes::whole), matching_sizes(params, Sizes::ragged),
                             scattered_sizes(params)},
                            matching_sizes(params, Sizes::typical)}),
          along({"", "cols"},
                {"packed", Role::output, &formats::int32, Shape::of(packed_rows(params), params["cols"])})};
}

void extents_from(const std::map<std::string, Shape>& shapes, const Op::ReadInput& read, Params& params) {
  const Shape& x = shapes.at("x");
  params.set("batch", shapes.at("ks").cols);
  params.set("rows", x.rows);
  params.set("cols", x.cols);
  if (params["packed_rows"] != kMatching) return;
  // With no count given, sizes that do not add up are far more likely a mistake than a test.
  const std::vector<std::int32_t> ks = sizes_in(read("ks"));
  const int64_t rows = scale_rows(ks, params["group"]);
  if (rows != x.rows) {
    fail(
        "the sizes in ks need {} of scales, one for each {} values of a group, and x has {}. To pack them "
        "anyway, give packed_rows=",
        counted(rows, "row"), params["group"], with_commas(x.rows));
  }
  params.set("packed_rows", ref::packed_row_count(ks, params["group"]));
}

std::vector<ref::PackedRow> plan(const Call& call) {
  return ref::plan_packed_rows(sizes_in(call["ks"]), call.params["group"], call.params["rows"],
                               packed_rows(call.params));
}

void expect(const Call& call, Expectations& want) {
  const Tensor& x = call["x"];
  const int64_t cols = x.shape().cols;
  if (cols == 0) return;
  const std::vector<ref::PackedRow> rows = plan(call);
  Expected& packed = want["packed"];
  parallel_for(std::ssize(rows), kWord * cols, [&](int64_t line) {
    for (int64_t col = 0; col < cols; ++col) {
      packed.exactly(line, col, WordSource{rows[line].first, col, rows[line].count, true}.pack(x));
    }
  });
}

WordSource source_of(const Call& call, const Element& element) {
  const ref::PackedRow row = plan(call)[element.line];
  return {row.first, element.col, row.count, true};
}

Preset deepgemm() {
  Preset preset = deepgemm_packer({"packed_rows=-1"}, source_of);
  preset.deviations.push_back(
      {"DeepGEMM takes at most 128 groups, whose sizes are multiples of 128 and fill both x and packed",
       [](const Call& call, const Element&) {
         const std::vector<std::int32_t> ks = sizes_in(call["ks"]);
         const int64_t group = call.params["group"];
         const auto is_ragged = [&](std::int32_t k) { return k < 0 || k % group != 0; };
         return ks.size() > 128 || std::ranges::any_of(ks, is_ragged) ||
                scale_rows(ks, group) != call.params["rows"] ||
                ref::packed_row_count(ks, group) != packed_rows(call.params);
       }});
  return preset;
}

std::vector<Fact> explain(const Call& call, const Element& element) {
  const ref::PackedRow row = plan(call)[element.line];
  return {{"input", source_of(call, element).describe(call.inputs)},
          {"group", row.group < 0 ? "none: the groups end before this row"
                                  : describe_element(call.inputs, {"ks", 0, row.group})}};
}

std::string conflict(const Params& params) {
  const Value group = params["group"];
  return group == 32 || group == 128 ? "" : text("group must be 32 or 128, and is {}", group);
}

Axes axes(const Params& /*params*/) { return {{"cols"}}; }

}  // namespace

Op pack_scales_grouped_op() {
  return {
      .name = "pack_scales_grouped",
      .help =
          "Packs the exponents of f32 scales four rows to a word, in groups whose sizes are on the device.",
      .params =
          {
              extent("batch", {1, 8, 128, 128, 1000, 1000}, "G, the number of sizes in ks"),
              extent("rows", {4, 16}, "rows of x"),
              extent("cols", {4, 4, 128, 1024}, "MN, the columns of x and of packed"),
              integer("packed_rows", {kMatching, kMatching, kMatching, kMatching, kMatching, 0, 2, 3},
                      kMatching, int64_t{1} << 48, "rows of packed; -1 for a count that matches ks"),
              integer("group", {128, 32, 32, 32}, 32, 128, "the values of K under one scale: 128 or 32")
                  .added(),
          },
      .presets = {deepgemm()},
      .conflict = conflict,
      .tensors = tensors,
      .axes = axes,
      .extents_from = extents_from,
      .expect = expect,
      .explain = explain,
  };
}

}  // namespace lastbit
