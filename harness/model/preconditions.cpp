#include "harness/model/preconditions.h"

#include <algorithm>

namespace lastbit {
namespace {

std::string trimmed(std::string_view word) { return join(words_of(word), " "); }

// The words that follow each name, as a list. Those before the first name have the empty one.
std::map<std::string, std::string> lists_by_tensor(std::string_view option, std::string_view words) {
  std::map<std::string, std::string> lists;
  std::string name;
  for (const std::string& word : split(words, ',')) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos) {
      const auto [list, is_new] = lists.try_emplace(name, word);
      if (!is_new) list->second += "," + word;
      continue;
    }
    name = trimmed(word.substr(0, equals));
    if (name.empty()) fail("{} has '{}', which names no tensor", option, word);
    if (!lists.emplace(name, word.substr(equals + 1)).second) fail("{} names {} twice", option, name);
  }
  return lists;
}

template <class Condition, class Parse>
PerTensor<Condition> parse_each(std::string_view option, std::string_view words, const Parse& parse) {
  PerTensor<Condition> each;
  for (const auto& [name, list] : lists_by_tensor(option, words))
    (name.empty() ? each.rest : each.named[name]) = parse(list);
  return each;
}

template <class Condition, class Spell>
std::string spell_each(const PerTensor<Condition>& each, const Spell& spell_one) {
  std::vector<std::string> words;
  if (each.rest != Condition{}) words.push_back(spell_one(each.rest));
  for (const auto& [name, condition] : each.named) words.push_back(name + "=" + spell_one(condition));
  return join(words, ",");
}

}  // namespace

PerTensor<Values> parse_values(std::string_view words) {
  return parse_each<Values>("values", words, Values::parse);
}

PerTensor<Layouts> parse_layouts(std::string_view words) {
  return parse_each<Layouts>("layouts", words, [](const std::string& word) {
    return static_cast<Layouts>(choice("layouts", kLayoutsNames, "").parse(trimmed(word)));
  });
}

InPlace parse_in_place(std::string_view words) {
  InPlace in_place;
  if (words.empty()) return in_place;
  for (const auto& [output, list] : lists_by_tensor("in place", words)) {
    const std::string input = trimmed(list);
    if (output.empty() || input.empty() || input.find(',') != std::string::npos)
      fail("in place takes OUTPUT=INPUT, such as y=x, and not '{}'", words);
    in_place[output] = input;
  }
  return in_place;
}

std::string spell(const PerTensor<Values>& values) {
  return spell_each(values, [](Values one) { return one.spell(); });
}

std::string spell(const PerTensor<Layouts>& layouts) {
  return spell_each(layouts, [](Layouts one) { return kLayoutsNames[static_cast<int>(one)]; });
}

std::string spell(const InPlace& in_place) {
  std::vector<std::string> words;
  for (const auto& [output, input] : in_place) words.push_back(text("{}={}", output, input));
  return join(words, ",");
}

bool can_share_memory(const TensorSpec& output, const TensorSpec& input) {
  return output.role == Role::output && input.role == Role::input && output.shape == input.shape &&
         output.format->storage_bits == input.format->storage_bits;
}

std::string in_place_conflict(const InPlace& in_place, const TensorSpecs& specs) {
  for (const auto& [name, input_name] : in_place) {
    const auto output = std::ranges::find(specs, name, &TensorSpec::name);
    const auto input = std::ranges::find(specs, input_name, &TensorSpec::name);
    if (output == specs.end()) continue;
    if (input == specs.end())
      return text("{} cannot be in place of {}, which the call lacks", name, input_name);
    for (const auto& [other, its_input] : in_place) {
      if (other > name && its_input == input_name)
        return text("{} and {} cannot both be in place of {}", name, other, input_name);
    }
    if (can_share_memory(*output, *input)) continue;
    return text(
        "{} ({} of {}) cannot be in place of {} ({} of {}): that takes an output and an input of one "
        "shape and width",
        name, output->shape.describe(), output->format->name, input_name, input->shape.describe(),
        input->format->name);
  }
  return "";
}

}  // namespace lastbit
