// From the files of a dump to a case and its recorded outputs.
#include <algorithm>

#include "harness/base/text.h"
#include "harness/dump/dump.h"
#include "harness/files/input_match.h"
#include "harness/files/optional_tensors.h"

namespace lastbit {
namespace {

TensorSpecs outputs_of(const Params& params) {
  TensorSpecs specs = params.op().tensors(params);
  std::erase_if(specs, [](const TensorSpec& spec) { return !spec.is_written(); });
  return specs;
}

bool is_among(const StoredTensor& tensor, const StoredTensors& others) {
  return std::ranges::any_of(others, [&](const auto& other) { return other.second.is_same_as(tensor); });
}

// With no NAME, a file stands for those of its tensors that have an output's name under any setting, or else
// its only one is the first output. Turns on the switches of the optional ones.
StoredTensors name_outputs(const std::vector<TensorArgument>& arguments, Space& space) {
  std::vector<std::string> possible;
  for (const PossibleTensor& tensor : possible_tensors(first_values(space))) {
    if (tensor.spec.is_written()) possible.push_back(tensor.spec.name);
  }
  const std::string first = outputs_of(first_values(space)).front().name;
  StoredTensors stored;
  std::set<std::string> names;
  const auto add = [&](const std::string& name, const StoredTensor& tensor) {
    if (!names.insert(name).second) fail("the output {} is given twice", name);
    stored.emplace(name, tensor);
  };
  for (const TensorArgument& argument : arguments) {
    const std::size_t before = stored.size();
    for (const StoredTensor& tensor : argument.tensors) {
      if (argument.name.empty() && std::ranges::count(possible, tensor.name) > 0) add(tensor.name, tensor);
    }
    if (stored.size() > before) continue;
    if (argument.name.empty() && argument.tensors.size() > 1) {
      fail(
          "{0} holds {1}, and none has the name of an output: {2}. Say which is which, as in --got "
          "{3}={0}:TENSOR",
          argument.path, some_names(argument.tensors), join(possible), first);
    }
    add(argument.name.empty() ? first : argument.name, argument.only());
  }

  switch_on(space, names);
  const Params params = first_values(space);
  const std::vector<std::string> outputs = names_of(outputs_of(params));
  for (const std::string& name : names) {
    if (std::ranges::count(outputs, name) > 0) continue;
    fail("{} has no output '{}' with these parameters. Its outputs: {}{}", space.op->name, name,
         join(outputs), advice_on_switch(params, name, &TensorSpec::is_written));
  }
  return stored;
}

// Sets the one parameter, if the user left it open, that gives an output the type that its file has.
void take_type(const std::string& name, const Format& format, Space& space) {
  const auto fits = [&](const Params& params) {
    const TensorSpecs specs = outputs_of(params);
    return can_hold(format, *std::ranges::find(specs, name, &TensorSpec::name)->format);
  };
  const Params params = first_values(space);
  if (fits(params)) return;
  for (const Change& change : single_changes(params)) {
    const std::string& param = change.param().name;
    if (!space.constraints[change.index].empty() || param == space.op->format_param) continue;
    if (change.params.spell(param) != format.name || !fits(change.params)) continue;
    space.constraints[change.index] = ValueSet(change.params.at(change.index));
    return;
  }
}

// Whether a tensor of an unknown name may be one of the op's that was not given. A missing output may be in
// another layout or type, so for that only a lone number, such as a step, is ruled out.
bool could_be(const StoredTensor& unknown, const PossibleTensor& missing, const StoredTensor& main) {
  const bool is_lone = std::ranges::all_of(unknown.dims, [](int64_t extent) { return extent == 1; });
  if (missing.setting.empty()) return !is_lone || missing.spec.shape.elements() == 1;
  return !is_lone && (matches(unknown, missing.spec) || broadcasts(unknown, missing.spec, main));
}

// A file that is given whole promises that all of it is judged.
void refuse_misnamed(const StoredTensor& unknown, const GivenCase& given, const StoredTensors& outputs) {
  std::vector<PossibleTensor> missing = possible_tensors(given.params);
  std::erase_if(missing, [&](const PossibleTensor& tensor) {
    const std::string& name = tensor.spec.name;
    return given.inputs.contains(name) || outputs.contains(name) || !could_be(unknown, tensor, given.main());
  });
  if (missing.empty()) return;
  std::ranges::stable_partition(missing, [&](const PossibleTensor& tensor) {
    return matches(unknown, tensor.spec) || broadcasts(unknown, tensor.spec, given.main());
  });
  const TensorSpec& spec = missing.front().spec;
  fail(
      "{0} has no tensor named '{1}', so {2} would be ignored. If it is {3}, add {4} {3}={2}. If not, name "
      "each output, as in --got {5}={6}",
      given.params.op().name, unknown.name, unknown.label(), spec.name,
      spec.is_written() ? "--got" : "--input", outputs.begin()->first, outputs.begin()->second.label());
}

std::vector<StoredTensor> unused_in(const std::vector<TensorArgument>& arguments, const GivenCase& given,
                                    const StoredTensors& outputs) {
  std::set<std::string> known;
  for (const PossibleTensor& tensor : possible_tensors(given.params)) known.insert(tensor.spec.name);
  std::vector<StoredTensor> unused;
  std::set<std::string> labels;
  for (const TensorArgument& argument : arguments) {
    for (const StoredTensor& tensor : argument.whole_file) {
      if (is_among(tensor, outputs) || is_among(tensor, given.inputs)) continue;
      if (argument.tensors.size() > 1 && !known.contains(tensor.name))
        refuse_misnamed(tensor, given, outputs);
      if (labels.insert(tensor.label()).second) unused.push_back(tensor);
    }
  }
  return unused;
}

}  // namespace

Dump load_dump(Space space, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
  const Op& op = *space.op;
  space.user_kernel = true;
  for (std::size_t i = 0; i < space.constraints.size(); ++i) {
    if (space.constraints[i].size() > 1)
      fail("a dump is of one call: give one value for {}", op.params[i].name);
  }
  GivenFiles files = open_inputs(op, inputs, false);
  MainInput& main = files.mains.front();
  take_format(space, main.tensor);
  std::vector<TensorArgument> arguments;
  for (const std::string& words : outputs)
    files.add_nearby(op, arguments.emplace_back(open_argument(words)).whole_file);
  const StoredTensors stored = name_outputs(arguments, space);
  // A tensor that is read and written has one name, and if it is recorded as an output it is the later value.
  std::erase_if(main.nearby, [&](const auto& input) { return is_among(input.second, stored); });
  for (const auto& [name, tensor] : stored) {
    if (tensor.is_same_as(main.tensor))
      fail("{} is the input, and cannot be the output {} too", tensor.label(), name);
    if (tensor.format != nullptr) take_type(name, *tensor.format, space);
  }

  const GivenCase given = given_cases(space, files).cases.front();
  const TensorSpecs specs = outputs_of(given.params);
  for (const TensorSpec& spec : specs) {
    if (stored.contains(spec.name)) require_match(stored.at(spec.name), spec, given.params, main.tensor);
  }
  const std::vector<StoredTensor> unused = unused_in(arguments, given, stored);

  Dump dump{{given.load()}, given.label};
  if (!given.switched_on.empty())
    dump.notes.push_back("the tensors in the file set " + join(given.switched_on, " "));
  if (!unused.empty()) dump.notes.push_back("in the file, and not used: " + some_names(unused));
  for (const TensorSpec& spec : specs) {
    if (!stored.contains(spec.name)) {
      dump.recorded.omitted.insert(spec.name);
      continue;
    }
    dump.recorded.outputs.emplace(spec.name, stored.at(spec.name).read(*spec.format, spec.shape));
    if (spec.is_read() && !given.inputs.contains(spec.name))
      dump.notes.push_back(
          text("{0} is taken to start as zero. If it did not, add --input {0}=VALUE", spec.name));
  }
  return dump;
}

}  // namespace lastbit
