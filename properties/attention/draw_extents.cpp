// The shapes at which attention kernels change their course: tails of tiles, few queries on many keys, and
// heads that share their keys.
#include "harness/model/space.h"
#include "properties/attention/attention.h"

namespace lastbit::attention {
namespace {

struct Phase {
  int weight;
  std::array<int, 2> row_binades;  // The least and the greatest.
  std::array<int, 2> key_binades;  // With none, there are as many keys as queries.
  int64_t most_cost;
};

constexpr std::array<Phase, 8> kPhases{{
    {14, {0, 3}, {0, 5}, 1 << 16},   // Most faults need no size.
    {18, {0, 7}, {4, 8}, 1 << 18},   // A few tiles.
    {10, {4, 8}, {}, 1 << 19},       // Training and prefill.
    {1, {8, 10}, {}, 1 << 22},       // The same, with many tiles each way.
    {3, {5, 7}, {8, 10}, 1 << 20},   // A chunk of a prompt.
    {10, {0, 2}, {7, 11}, 1 << 19},  // Decoding, in which the keys are split.
    {4, {0, 1}, {12, 15}, 1 << 22},  // A long context.
    {4, {6, 11}, {0, 6}, 1 << 18},   // Cross attention on a few keys.
}};

const Phase& draw_phase(Choices& choices) {
  int64_t left = choices.below(64);
  return *std::ranges::find_if(kPhases, [&](const Phase& phase) { return (left -= phase.weight) < 0; });
}

// Half are whole tiles, or one more or less.
int64_t draw_count(std::array<int, 2> binades, Choices& choices) {
  const int64_t least = int64_t{1} << (binades[0] + choices.below(binades[1] - binades[0] + 1));
  const int64_t any = least + choices.below(least);
  const int64_t tile = std::min<int64_t>(choices.pick({16, 64, 128, 256}), least);
  return choices.one_in(2) ? std::max<int64_t>(any / tile * tile + choices.pick({0, 0, 1, 1, -1}), 1) : any;
}

// The value, if the space allows it, and else one that it allows, nearby if that is a range.
int64_t within_space(const Space& space, const char* name, int64_t value, Choices& choices) {
  constexpr int64_t kLongestList = 16;
  const ValueSet& given = space.constraints[space.op->index_of(name)];
  if (given.empty() || given.contains(value)) return value;
  return given.size() > kLongestList ? given.at_or_below(value) : given[choices.below(given.size())];
}

int64_t draw_head_dim(bool is_long, Choices& choices) {
  if (choices.below(4) == 0) return 1 + choices.below(choices.pick({8, 40, 160}));
  return is_long ? choices.pick({8, 16, 32, 32, 64, 64, 128})
                 : choices.pick(
                       {8, 16, 16, 32, 32, 32, 40, 64, 64, 64, 64, 80, 96, 128, 128, 128, 72, 160, 192, 256});
}

struct Sizes {
  int64_t batch;
  int64_t kv_heads;
  int64_t group;
  int64_t rows;
  int64_t cols;
  // Of a paged call.
  int64_t page_size = 1;
  int64_t prompts = 1;  // How many sequences have `rows` queries, on average. The others have one.
  int64_t spare_pages = 0;

  void set_in(Params& params) const {
    params.set("batch", batch);
    params.set("kv_heads", kv_heads);
    params.set("heads", kv_heads * group);
    if (!is_paged(params)) {
      params.set("rows", rows);
      return params.set("cols", cols);
    }
    const int64_t max_pages = ceil_div(std::max(rows, cols), page_size);
    params.set("tokens", batch + std::min(prompts, batch) * (rows - 1));
    params.set("page_size", page_size);
    params.set("max_pages", max_pages);
    params.set("pages", batch * max_pages + spare_pages);
  }
};

}  // namespace

int64_t cost(const Params& params) {
  constexpr double kCostOfAHead = 96;
  constexpr double kCostOfAQuery = 32;
  const auto size = [&](const char* name) { return static_cast<double>(params[name]); };
  const bool paged = is_paged(params);
  const double queries = size("heads") * (paged ? size("tokens") : size("batch") * size("rows"));
  const double keys = paged ? size("max_pages") * size("page_size") : size("cols");
  const double slots =
      paged ? std::max(size("pages") * size("page_size"), size("batch") * keys) : size("batch") * keys;
  // In the backward pass each key has results too.
  const double elements =
      (queries + slots * size("kv_heads") * (is_backward(params) ? 2 : 1)) * size("head_dim");
  const double total = elements + queries * (kCostOfAQuery + keys * (size("head_dim") + 64) / 32);
  return static_cast<int64_t>(std::min(
      total * (is_backward(params) ? 3 : 1) + kCostOfAHead * size("batch") * size("kv_heads"), 0x1p62));
}

void draw_extents(const Space& space, Params& params, Choices& choices) {
  const Phase& phase = draw_phase(choices);
  const bool is_square = phase.key_binades[1] == 0;
  params.set("head_dim",
             within_space(space, "head_dim", draw_head_dim(phase.key_binades[0] > 10, choices), choices));
  Sizes sizes{.batch = choices.pick({1, 1, 2, 2, 3, 5, 9}),
              .kv_heads = choices.pick({1, 1, 2, 2, 2, 3, 8}),
              .group = choices.pick({1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 16, 33}),
              .rows = draw_count(phase.row_binades, choices),
              .cols = 0};
  sizes.cols = is_square ? sizes.rows : draw_count(phase.key_binades, choices);
  if (phase.row_binades[1] <= 2 && choices.one_in(2)) sizes.rows = 1;
  if (is_paged(params)) {
    sizes.page_size =
        within_space(space, "page_size", choices.pick({1, 16, 16, 16, 32, 64, 256, 8, 5, 48}), choices);
    sizes.page_size = std::max<int64_t>(sizes.page_size, 1);
    sizes.prompts = choices.pick({1, 1, 2, 9});
    sizes.spare_pages = choices.pick({0, 1, 2, 5, sizes.page_size * params["head_dim"] <= 512 ? 300 : 3});
    // Only a batch of several has sequences of other lengths.
    sizes.batch += choices.below(3);
  }

  // Any of the three may be the last to give way, so that each meets many tiles.
  const std::array counts{&sizes.batch, &sizes.kv_heads, &sizes.group};
  const int64_t first = choices.below(3);
  const int64_t most_cost = phase.most_cost * choices.pick({1, 1, 1, 1, 1, 1, 1, 4});
  const auto is_dear = [&](int64_t most) {
    sizes.set_in(params);
    return cost(params) > most;
  };
  for (const int64_t least : {2, 1}) {
    for (int64_t turn = first; turn < first + 3; ++turn) {
      int64_t& count = *counts[turn % 3];
      while (count > least && is_dear(most_cost / least)) count = ceil_div(count, 2);
    }
  }
  while (std::max(sizes.rows, sizes.cols) > 2 * sizes.page_size && is_dear(2 * most_cost)) {
    const int64_t longer = std::max(sizes.rows, sizes.cols);
    for (int64_t* count : {&sizes.rows, &sizes.cols})
      *count = *count == longer ? ceil_div(longer, 2) : *count;
  }

  // Where a count of heads is given, the other follows it.
  sizes.kv_heads = within_space(space, "kv_heads", sizes.kv_heads, choices);
  sizes.set_in(params);
  params.set("heads", within_space(space, "heads", params["heads"], choices));
  if (!choices.one_in(64)) return;
  params.set(is_paged(params) ? choices.pick({"batch", "tokens"}) : choices.pick({"batch", "rows", "cols"}),
             0);
}

}  // namespace lastbit::attention
