#include "harness/campaign/stated_layouts.h"

#include <algorithm>

#include "harness/files/optional_tensors.h"

namespace lastbit {
namespace {

using Names = std::set<std::string>;

Names tensors_of(const Space& space, const std::function<bool(const TensorSpec&)>& counts) {
  Names names;
  for (const PossibleTensor& tensor : possible_tensors(first_values(space))) {
    if (counts(tensor.spec)) names.insert(tensor.spec.name);
  }
  return names;
}

// Calls give(space, the entries that name its tensors).
template <class Entries, class Give>
void share_out(std::span<Space> spaces, const Entries& entries, const char* option, const char* noun,
               const std::function<bool(const TensorSpec&)>& counts, const Give& give) {
  Names all;
  for (Space& space : spaces) {
    Names own = entries.empty() ? Names() : tensors_of(space, counts);
    Entries kept = entries;
    std::erase_if(kept, [&](const auto& entry) { return !own.contains(entry.first); });
    give(space, kept);
    all.merge(own);
  }
  for (const auto& entry : entries) {
    if (all.contains(entry.first)) continue;
    fail("{} names '{}', which is no {} of {}. There are: {}", option, entry.first, noun,
         spaces.size() == 1 ? spaces.front().op->name : "these ops", join({all.begin(), all.end()}));
  }
}

}  // namespace

void state_preconditions(std::span<Space> spaces, const PerTensor<Values>& values,
                         const PerTensor<Layouts>& layouts, const InPlace& in_place) {
  share_out(
      spaces, values.named, "values", "input", [](const TensorSpec& spec) { return spec.is_read(); },
      [&](Space& space, const auto& own) {
        space.values = values;
        space.values.named = own;
      });
  share_out(
      spaces, layouts.named, "layouts", "tensor", [](const TensorSpec&) { return true; },
      [&](Space& space, const auto& own) {
        space.layouts = layouts;
        space.layouts.named = own;
      });
  share_out(
      spaces, in_place, "in place", "output",
      [](const TensorSpec& spec) { return spec.role == Role::output; },
      [](Space& space, const auto& own) { space.in_place = own; });
  // Two tensors in one memory have one layout, whichever of them it is stated for.
  for (Space& space : spaces) {
    auto& named = space.layouts.named;
    for (const auto& [output, input] : space.in_place) {
      if (named.contains(output) && named.try_emplace(input, named[output]).first->second != named[output])
        fail("{} is in place of {}, so they cannot have different layouts", output, input);
      if (named.contains(input)) named[output] = named[input];
    }
  }
}

void put_in_place(const std::string& path, const InPlace& in_place, Case& test) try {
  if (in_place.empty()) return;
  Space space(test.op());
  state_preconditions({&space, 1}, {}, {}, in_place);
  test.put_in_place(in_place);
} catch (const Error& error) {
  fail("{}: {}", path, error.what());
}

void require_takes_layouts(const Space& space, const SubjectInfo& subject) {
  if (subject.abilities.strides || !space.layouts.any_is(needs_strides)) return;
  fail("{} cannot take the layouts {}: it is given one pitch for each tensor{}", subject.label(),
       spell(space.layouts),
       subject.plugin.empty()
           ? ""
           : ". A plugin asks for strides with LASTBIT_STRIDED_KERNEL or LB_SUBJECT_STRIDES");
}

std::string describe_layouts_not_drawn(const Space& space, std::string_view how) {
  const TensorSpecs specs = space.op->tensors(space.simplest());
  std::vector<std::string> tensors;
  std::set<Layouts> missing;
  for (const TensorSpec& spec : specs) {
    const Layouts own = space.layouts.of(spec.name);
    if (own == Layouts::strided) continue;
    tensors.push_back(spec.name);
    missing.insert(Layouts::strided);
    if (own != Layouts::sliced && spec.shape.rank > 2) missing.insert(Layouts::sliced);
    if (own != Layouts::column_major && spec.shape.rank > 1) missing.insert(Layouts::column_major);
  }
  if (missing.empty()) return "";
  std::vector<std::string> words;
  words.reserve(missing.size());
  for (const Layouts layouts : missing) words.push_back(kLayoutsNames[static_cast<int>(layouts)]);
  return text("Layouts not drawn{}: {}. To draw all, {}",
              tensors.size() < specs.size() ? " for " + join(tensors) : "", join(words), how);
}

}  // namespace lastbit
