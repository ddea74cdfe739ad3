#include "harness/user_op/indexes.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "harness/base/text.h"
#include "harness/user_op/edge_values.h"

namespace lastbit {
namespace {

using Numbers = std::vector<int64_t>;

Numbers numbers_of(const Tensor& tensor) {
  Numbers numbers;
  numbers.reserve(tensor.shape().elements());
  tensor.for_each(
      [&](int64_t line, int64_t col) { numbers.push_back(std::llround(tensor.value(line, col))); });
  return numbers;
}

void set_numbers(const Numbers& numbers, Tensor& tensor) {
  auto next = numbers.begin();
  tensor.generate([&](int64_t, int64_t) {
    return encode(tensor.format(), static_cast<double>(*next++), Overflow::saturate);
  });
}

struct Indexes {
  int64_t below;
  bool unique;
  bool sorted;
  std::optional<int64_t> skip;

  // A repeat takes the next free value. `after` leads from each taken one towards that.
  void make_unique(Numbers& numbers) const {
    std::unordered_map<int64_t, int64_t> after;
    for (int64_t& number : numbers) {
      if (number == skip) continue;
      Numbers passed;
      for (; after.contains(number); number = after[number]) passed.push_back(number);
      passed.push_back(number);
      for (const int64_t taken : passed) after[taken] = (number + 1) % below;
    }
  }

  // Skipped elements stay where they are.
  void sort_row(std::span<int64_t> row) const {
    Numbers kept;
    std::ranges::copy_if(row, std::back_inserter(kept), [&](int64_t number) { return number != skip; });
    std::ranges::sort(kept);
    auto next = kept.begin();
    for (int64_t& number : row) number = number == skip ? number : *next++;
  }

  void settle(Numbers numbers, Tensor& tensor) const {
    if (below < 1 || (unique && std::ssize(numbers) > below)) return;  // The op rules out such a call.
    for (int64_t& number : numbers)
      number = number == skip ? number : std::clamp<int64_t>(number, 0, below - 1);
    if (unique) make_unique(numbers);
    const int64_t cols = tensor.shape().cols;
    for (int64_t line = 0; sorted && line < tensor.shape().filled_lines(); ++line)
      sort_row(std::span(numbers).subspan(line * cols, cols));
    set_numbers(numbers, tensor);
  }

  void mend(Tensor& tensor) const { settle(numbers_of(tensor), tensor); }

  void draw(Tensor& tensor, Rng& rng) const {
    const int64_t count = tensor.shape().elements();
    if (count == 0 || below < 1) return;
    enum class Style { anywhere, edges, highest, lowest, run, alike, any_size };
    using enum Style;
    const Style style =
        rng.pick({anywhere, anywhere, anywhere, edges, edges, highest, lowest, run, alike, any_size});
    const int64_t start = rng.pick({int64_t{0}, std::max<int64_t>(below - count, 0), rng.below(below)});
    const auto one = [&](int64_t position) {
      switch (style) {
        case edges: return edge_position(below, rng);
        case highest: return below - 1 - rng.below(ceil_div(below, 16));
        case lowest: return rng.below(std::min<int64_t>(below, 4));
        case run: return (start + position) % below;
        case alike: return start;
        case any_size: return rng.below(below) >> rng.between(0, floor_log2(static_cast<double>(below)));
        default: return rng.below(below);
      }
    };
    Numbers numbers(count);
    for (int64_t i = 0; i < count; ++i) numbers[i] = one(i);
    for (const int64_t end : {int64_t{0}, below - 1}) {
      if (rng.one_in(3)) numbers[edge_position(count, rng)] = end;
    }
    if (skip) mix_in_skips(numbers, rng);
    settle(std::move(numbers), tensor);
  }

  // None, one, some, most, all, or a tail as padding makes.
  void mix_in_skips(Numbers& numbers, Rng& rng) const {
    const int64_t count = std::ssize(numbers);
    const int eighths = rng.pick({0, 0, 0, 0, 0, 1, 1, 2, 4, 4, 7, 8});
    for (int64_t& number : numbers) number = rng.below(8) < eighths ? *skip : number;
    if (eighths > 0 || rng.one_in(2)) return;
    const int64_t first = edge_position(count, rng);
    std::fill_n(numbers.begin() + first, rng.one_in(2) ? 1 : count - first, *skip);
  }
};

void settle_offsets(Numbers numbers, int64_t total, Tensor& tensor) {
  const int64_t cols = tensor.shape().cols;
  for (int64_t line = 0; line < tensor.shape().filled_lines(); ++line) {
    const std::span row = std::span(numbers).subspan(line * cols, cols);
    for (int64_t& offset : row) offset = std::clamp<int64_t>(offset, 0, total);
    std::ranges::sort(row);
    row.front() = 0;
    row.back() = total;
  }
  set_numbers(numbers, tensor);
}

// Segments of any lengths, of one length, that are about as long as a tile or end at one, or mostly empty.
void draw_offsets(int64_t total, Tensor& tensor, Rng& rng) {
  enum class Style { anywhere, even, tile_lengths, tile_ends, few };
  using enum Style;
  const int64_t cols = tensor.shape().cols;
  const Style style = rng.pick({anywhere, anywhere, even, tile_lengths, tile_lengths, tile_ends, few});
  const int64_t cut = rng.below(total + 1);
  const auto after = [&](int64_t previous, int64_t col) {
    switch (style) {
      case even: return col * total / std::max<int64_t>(cols - 1, 1);
      case tile_lengths: {
        const int largest = std::clamp(floor_log2(static_cast<double>(total - previous)), 0, 10);
        const int64_t tile = int64_t{1} << rng.between(std::max(largest - 4, 0), largest);
        return std::min(previous + tile + rng.between(-1, 1), total);
      }
      case tile_ends: return edge_position(total + 1, rng);
      case few: return rng.pick({int64_t{0}, cut, total});
      default: return rng.below(total + 1);
    }
  };
  Numbers numbers(tensor.shape().elements());
  for (int64_t i = 0; i < std::ssize(numbers); ++i)
    numbers[i] = i % cols == 0 ? 0 : after(numbers[i - 1], i % cols);
  settle_offsets(std::move(numbers), total, tensor);
}

}  // namespace

std::string index_conflict(const InputRule& rule, std::optional<int64_t> bound, const TensorSpec& spec) {
  const Format& format = *spec.format;
  const bool is_offsets = !rule.total.empty();
  const std::string& formula = is_offsets ? rule.total : rule.below;
  if (!format.is_integer())
    return text("{} holds indexes, so it needs an integer format such as i32", spec.name);
  const int64_t largest = bound.value_or(-1) - (is_offsets ? 0 : 1);
  if (largest < 0)
    return text("{} has no legal value, since {} is too small or has no value", spec.name, formula);
  for (const int64_t number : {largest, rule.skip.value_or(0)}) {
    if (round_to(format, static_cast<double>(number)) == static_cast<double>(number)) continue;
    return text("{} is {}, which cannot hold {}{}", spec.name, format.name, number,
                format == formats::int64 ? ": lastbit's int64 tensors hold only the values of an int32" : "");
  }
  if (rule.unique && spec.shape.elements() > *bound)
    return text("{} has {} unique indexes, and {} is only {}", spec.name, spec.shape.elements(), formula,
                *bound);
  if (is_offsets && spec.shape.cols < 2 && *bound > 0)
    return text("{} needs two elements to rise from 0 to {}", spec.name, formula);
  return "";
}

void draw_as_indexes(const InputRule& rule, int64_t bound, TensorSpec& spec) {
  if (!rule.total.empty()) {
    const int64_t total = std::max<int64_t>(bound, 0);
    spec.own_draw = [total](Tensor& tensor, Rng& rng) { draw_offsets(total, tensor, rng); };
    spec.mend = [total](Tensor& tensor) { settle_offsets(numbers_of(tensor), total, tensor); };
    return;
  }
  const Indexes indexes{bound, rule.unique, rule.sorted, rule.skip};
  spec.own_draw = [indexes](Tensor& tensor, Rng& rng) { indexes.draw(tensor, rng); };
  spec.mend = [indexes](Tensor& tensor) { indexes.mend(tensor); };
}

}  // namespace lastbit
