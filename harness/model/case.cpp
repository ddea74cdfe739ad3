#include "harness/model/case.h"

#include <algorithm>

namespace lastbit {

Layout Case::layout(const std::string& name) const {
  const auto found = layouts.find(name);
  if (found == layouts.end()) return {};
  Layout own = found->second;
  if (own.in_place_of.empty()) {
    if (own.nesting.repeated == 0) return own;
    const auto input = inputs.find(name);
    own.nesting.repeated = input == inputs.end() ? 0 : repeated_among(own.nesting.repeated, input->second);
    return own;
  }
  if (!in_place_conflict({{name, own.in_place_of}}, specs()).empty()) return {};
  Layout shared = layout(own.in_place_of);
  shared.in_place_of = own.in_place_of;
  return shared;
}

std::set<std::string> Case::oddities() const {
  std::set<std::string> all;
  if (std::ranges::all_of(layouts, [](const auto& entry) { return entry.second.nesting == Nesting{}; }))
    return all;
  for (const TensorSpec& spec : specs()) all.merge(view(spec).oddities(spec.name));
  return all;
}

InPlace Case::in_place() const {
  InPlace pairs;
  for (const auto& [name, listed] : layouts) {
    if (!listed.in_place_of.empty() && !layout(name).in_place_of.empty()) pairs[name] = listed.in_place_of;
  }
  return pairs;
}

void Case::put_in_place(const InPlace& pairs) {
  if (pairs.empty()) return;
  const TensorSpecs all = specs();
  if (const std::string conflict = in_place_conflict(pairs, all); !conflict.empty()) throw Error(conflict);
  for (const auto& [output, input] : pairs) {
    if (std::ranges::count(all, output, &TensorSpec::name) == 0) continue;
    layouts[output] = {.in_place_of = input};
    if (layouts.contains(input)) layouts[input].nesting.repeated = 0;
  }
}

}  // namespace lastbit
