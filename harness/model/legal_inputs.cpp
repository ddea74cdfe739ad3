#include "harness/model/legal_inputs.h"

#include <algorithm>

#include "harness/base/text.h"

namespace lastbit {
namespace {

std::string outline_of(const TensorSpecs& specs) {
  std::vector<std::string> words;
  for (const TensorSpec& spec : specs) {
    words.push_back(text("{}{} {} {}", spec.role == Role::output ? "-> " : "", spec.name, spec.format->name,
                         spec.shape.describe()));
  }
  return join(words);
}

}  // namespace

Case kept_legal(const Case& from, Case next) {
  for (const TensorSpec& spec : next.specs()) {
    if (!spec.own_draw) continue;
    Tensor& input = next.inputs.at(spec.name);
    const auto old = from.inputs.find(spec.name);
    if (spec.mend) {
      const Tensor edited = input;
      spec.mend(input);
      // Mending an edit could lead back to an earlier case, and shrinking would never end.
      if (input != edited && next.params == from.params) input = old->second;
    } else if (old != from.inputs.end() && old->second.shape() == spec.shape &&
               old->second.format() == *spec.format) {
      input = old->second;
    } else {
      const auto bytes = input.bytes().first(std::min<std::size_t>(input.bytes().size(), 64));
      Rng rng(hash(0, std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())));
      spec.own_draw(input, rng);
    }
  }
  return next;
}

std::string adopt(const Op& op, Case& test) {
  if (op.name != test.op().name || !op.definition || !test.op().definition)
    return text("it is a case of another op, {}", test.op().name);
  Params params(op);
  for (const Param& param : op.params) {
    if (!test.op().find(param.name)) continue;
    const std::string word = test.params.spell(param.name);
    const std::optional<Value> value = param.try_parse(word);
    if (!value)
      return text("it has {}={}, and the values are now {}", param.name, word, param.legal_values());
    params.set(param.name, *value);
  }
  if (const std::string conflict = op.conflict_in(params); !conflict.empty()) return "now " + conflict;
  const TensorSpecs specs = op.tensors(params);
  if (outline_of(specs) != outline_of(test.specs()))
    return text("it has {}, and the op now has {}", outline_of(test.specs()), outline_of(specs));
  for (const TensorSpec& spec : specs) {
    if (!spec.mend) continue;
    Tensor mended = test.inputs.at(spec.name);
    spec.mend(mended);
    if (mended != test.inputs.at(spec.name))
      return text("its {} has values that the op now rules out", spec.name);
  }
  test.params = params;
  return "";
}

}  // namespace lastbit
