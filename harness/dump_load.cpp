// From the files of a dump to a case and its recorded outputs.
#include <algorithm>

#include "harness/dump.h"
#include "harness/text.h"

namespace lastbit {
namespace {

using Stored = std::map<std::string, StoredTensor>;

TensorSpecs outputs_of(const Params& params) {
  TensorSpecs specs = params.op().tensors(params);
  std::erase_if(specs, [](const TensorSpec& spec) { return !spec.is_written(); });
  return specs;
}

// With no NAME, a file stands for those of its tensors that have an output's name, or else is the first
// output.
Stored name_outputs(const std::vector<TensorArgument>& arguments, const std::vector<std::string>& names) {
  Stored stored;
  const auto add = [&](const std::string& name, const StoredTensor& tensor) {
    if (!stored.emplace(name, tensor).second) fail("the output {} is given twice", name);
  };
  for (const TensorArgument& argument : arguments) {
    const std::size_t before = stored.size();
    for (const StoredTensor& tensor : argument.tensors) {
      if (argument.name.empty() && std::ranges::count(names, tensor.name) > 0) add(tensor.name, tensor);
    }
    if (stored.size() == before) add(argument.name.empty() ? names.front() : argument.name, argument.only());
  }
  return stored;
}

// Sets the one parameter, if the user left it open, that gives an output the type that its file has.
void take_type(const std::string& name, const Format& format, Space& space, const Params& params) {
  const auto fits = [&](const Params& other) {
    const TensorSpecs specs = outputs_of(other);
    const auto spec = std::ranges::find(specs, name, &TensorSpec::name);
    return spec == specs.end() || can_hold(format, *spec->format);
  };
  for (std::size_t i = 0; i < space.given.size() && !fits(params); ++i) {
    const Param& param = space.op->params[i];
    const std::optional<Value> value = param.try_parse(format.name);
    if (!value || !space.given[i].empty() || param.name == space.op->format_param) continue;
    Params other = params;
    other.set(i, *value);
    if (fits(other)) space.given[i] = ValueSet(*value);
  }
}

}  // namespace

Dump load_dump(Space space, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
  const Op& op = *space.op;
  space.foreign = true;
  for (std::size_t i = 0; i < space.given.size(); ++i) {
    if (space.given[i].size() > 1) fail("a dump is of one call: give one value for {}", op.params[i].name);
  }
  const GivenFiles files = open_inputs(op, inputs, false);
  std::vector<TensorArgument> arguments;
  for (const std::string& words : outputs) {
    // An optional output counts when it is given.
    const std::optional<std::size_t> index = op.find(arguments.emplace_back(open_argument(words)).name);
    if (index && space.given[*index].empty()) space.given[*index] = ValueSet(1);
  }
  const Params plain = given_cases(space, files).cases.front().params;
  const std::vector<std::string> names = names_of(outputs_of(plain));
  const Stored stored = name_outputs(arguments, names);
  for (const auto& [name, tensor] : stored) {
    if (std::ranges::count(names, name) == 0)
      fail("{} has no output '{}' with these parameters. Its outputs: {}", op.name, name, join(names));
    if (tensor.format != nullptr) take_type(name, *tensor.format, space, plain);
  }

  const GivenCase given = given_cases(space, files).cases.front();
  const TensorSpecs specs = outputs_of(given.params);
  for (const TensorSpec& spec : specs) {
    if (stored.contains(spec.name)) require_match(stored.at(spec.name), spec);
  }
  Dump dump{{given.load()}, given.label};
  for (const TensorSpec& spec : specs) {
    if (stored.contains(spec.name)) {
      dump.recorded.outputs.emplace(spec.name, stored.at(spec.name).read(*spec.format, spec.shape));
    } else {
      dump.recorded.omitted.insert(spec.name);
    }
  }
  return dump;
}

}  // namespace lastbit
