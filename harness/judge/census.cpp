#include "harness/judge/census.h"

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"

namespace lastbit {
namespace {

struct Trait {
  std::string words;
  std::function<bool(const Outline&)> holds;
  // One that most cases have says little. A bound says less, since any bug shows sooner in a larger case.
  double widest_share = 0.9;
};

void add_extent_traits(std::size_t index, const std::vector<Outline>& some, std::vector<Trait>& traits) {
  constexpr Value kWidestTile = 256;
  const std::string& name = some.front().params.op().params[index].name;
  const auto size = [index](const Outline& outline) { return outline.params.at(index); };
  for (Value tile = kWidestTile; tile > 1; tile /= 2) {
    const Value rest = size(some.front()) % tile;
    traits.push_back(
        {rest == 0 ? text("{} a multiple of {}", name, tile) : text("{} = {} modulo {}", name, rest, tile),
         [=](const Outline& other) { return size(other) % tile == rest; }});
    traits.push_back({text("{} not a multiple of {}", name, tile),
                      [=](const Outline& other) { return size(other) % tile != 0; }});
  }
  const Value least = size(std::ranges::min(some, {}, size));
  const Value most = size(std::ranges::max(some, {}, size));
  traits.push_back({text("{} of {} or more", name, with_commas(least)),
                    [=](const Outline& other) { return size(other) >= least; }, 0.7});
  traits.push_back({text("{} of {} or less", name, with_commas(most)),
                    [=](const Outline& other) { return size(other) <= most; }, 0.7});
}

std::vector<Trait> shared_traits(const std::vector<Outline>& some) {
  const Outline& first = some.front();
  const std::vector<Param>& params = first.params.op().params;
  std::vector<Trait> traits;
  for (std::size_t i = 0; i < params.size(); ++i) {
    const Value value = first.params.at(i);
    traits.push_back({params[i].name + "=" + params[i].spell(value),
                      [=](const Outline& other) { return other.params.at(i) == value; }});
    if (params[i].kind == Param::Kind::extent) add_extent_traits(i, some, traits);
  }
  for (const std::string& layout : first.layouts)
    traits.push_back({layout, [=](const Outline& other) { return other.layouts.contains(layout); }});
  std::erase_if(traits, [&](const Trait& trait) { return !std::ranges::all_of(some, trait.holds); });
  return traits;
}

}  // namespace

Outline::Outline(const Case& test) : params(test.zero_gaps.applied_to(test.params)) {
  constexpr int64_t kVectorBytes = 16;
  for (const TensorSpec& spec : test.specs()) {
    const Layout layout = test.layout(spec.name);
    const View view = layout.view(*spec.format, spec.shape);
    layouts.merge(view.oddities(spec.name));
    const bool has_rows = spec.shape.lines() > 1 && view.step() == view.unit;
    const int64_t pitch = layout.pitch_of(*spec.format, spec.shape);
    if (layout.offset_bytes(*spec.format) % kVectorBytes != 0)
      layouts.insert(spec.name + " at an unaligned address");
    if (has_rows && pitch % kVectorBytes != 0) layouts.insert("unaligned rows in " + spec.name);
    if (has_rows && pitch != row_bytes(*spec.format, spec.shape.cols))
      layouts.insert("gaps between the rows of " + spec.name);
  }
}

void Census::add(const Outline& outline) {
  const std::scoped_lock lock(mutex_);
  if (all_.size() < kMostOutlines) all_.push_back(outline);
}

std::string Census::common_to(const std::vector<Outline>& some) const {
  // About a hundred traits are tried, and one of the cases has chosen them.
  constexpr double kUnlikely = -14;
  constexpr std::size_t kMostTraits = 3;
  if (some.empty()) return "";
  const std::vector<Trait> traits = shared_traits(some);
  const std::scoped_lock lock(mutex_);
  std::vector<Outline> others = all_;
  std::vector<std::string> words;
  while (words.size() < kMostTraits && !others.empty()) {
    const Trait* best = nullptr;
    double best_share = 1;
    for (const Trait& trait : traits) {
      const double share = static_cast<double>(std::ranges::count_if(others, trait.holds)) /
                           static_cast<double>(others.size());
      if (share < best_share && share <= trait.widest_share)
        std::tie(best, best_share) = std::pair(&trait, share);
    }
    if (best == nullptr || !(static_cast<double>(some.size() - 1) * std::log2(best_share) < kUnlikely)) break;
    words.push_back(best->words);
    std::erase_if(others, std::not_fn(best->holds));
  }
  return join(words, " and ");
}

}  // namespace lastbit
