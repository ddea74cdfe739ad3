#include "harness/files/definition_json.h"

#include <nlohmann/json.hpp>

namespace lastbit {
namespace {

constexpr std::array<std::pair<const char*, std::vector<Definition::Operand> Definition::*>, 3> kOperandKeys{
    {{"inputs", &Definition::inputs}, {"weights", &Definition::weights}, {"returns", &Definition::returns}}};

std::vector<std::string> words_in(const JsonView& list) {
  std::vector<std::string> words;
  for (const JsonView& word : list.elements()) words.push_back(word.string());
  return words;
}

}  // namespace

Json definition_to_json(const Definition& definition) {
  Json json{{"extents", definition.extents}, {"parameters", Json::object()}};
  for (const auto& [name, values] : definition.parameters) json["parameters"][name] = values;
  for (const auto& [key, operands] : kOperandKeys) {
    json[key] = Json::object();
    for (const auto& [name, spec] : definition.*operands) json[key][name] = spec;
  }
  return json;
}

Definition definition_from_json(const std::string& name, const JsonView& json) {
  json.allow_keys({"extents", "parameters", "inputs", "weights", "returns"});
  Definition definition{name, words_in(json["extents"])};
  for (const auto& [parameter, values] : json["parameters"].members())
    definition.parameters.push_back({parameter, words_in(values)});
  for (const auto& [key, operands] : kOperandKeys) {
    for (const auto& [tensor, spec] : json[key].members())
      (definition.*operands).push_back({tensor, spec.string()});
  }
  return definition;
}

}  // namespace lastbit
