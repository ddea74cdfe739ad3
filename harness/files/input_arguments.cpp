// From the words of --input and --got to tensors on disk.
#include <algorithm>
#include <filesystem>

#include "harness/base/text.h"
#include "harness/files/input_files.h"
#include "harness/files/input_number.h"
#include "harness/files/optional_tensors.h"

namespace lastbit {
namespace {

bool exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

// A file's name may itself hold = or :, so the longest reading that names a file wins.
std::optional<std::pair<std::string, std::string>> split_file_and_tensor(const std::string& words) {
  if (exists(words)) return std::pair(words, "");
  for (auto colon = words.rfind(':'); colon != std::string::npos && colon > 0;
       colon = words.rfind(':', colon - 1)) {
    if (exists(words.substr(0, colon))) return std::pair(words.substr(0, colon), words.substr(colon + 1));
  }
  return std::nullopt;
}

// NAME=NUMBER, unless a file has that name.
std::optional<TensorArgument> number_argument(const std::string& words) {
  const std::size_t equals = words.find('=');
  if (equals == std::string::npos || exists(words) || exists(words.substr(equals + 1))) return std::nullopt;
  const std::optional<StoredTensor> number = as_number(words.substr(equals + 1));
  if (!number) return std::nullopt;
  return TensorArgument{words.substr(0, equals), "", {*number}};
}

// Those that have the name of a tensor in this role, under any setting. The main input's is left out.
std::vector<StoredTensor> named_as(const Op& op, bool (TensorSpec::*role)() const,
                                   std::vector<StoredTensor> tensors) {
  std::set<std::string> names;
  const std::vector<PossibleTensor> possible = possible_tensors(Params(op));
  for (const PossibleTensor& tensor : std::span(possible).subspan(1)) {
    if ((tensor.spec.*role)()) names.insert(tensor.spec.name);
  }
  std::erase_if(tensors, [&](const StoredTensor& tensor) { return !names.contains(tensor.name); });
  return tensors;
}

void add_nearby_to(std::span<MainInput> mains, const std::vector<StoredTensor>& inputs) {
  for (MainInput& main : mains) {
    for (const StoredTensor& input : inputs) {
      if (!input.is_same_as(main.tensor)) main.nearby.emplace(input.name, input);
    }
  }
}

// In a file that holds a whole call, the op's other inputs are no candidates for the main one.
void add_mains(const Op& op, TensorArgument argument, bool each_tensor, std::vector<MainInput>& mains) {
  const std::string main_name = op.tensors(Params(op)).front().name;
  std::vector<StoredTensor>& tensors = argument.tensors;
  const std::vector<StoredTensor> inputs = named_as(op, &TensorSpec::is_read, argument.whole_file);
  const auto is_input = [&](const StoredTensor& tensor) {
    return std::ranges::count(inputs, tensor.name, &StoredTensor::name) > 0;
  };
  if (!std::ranges::all_of(tensors, is_input)) std::erase_if(tensors, is_input);
  const bool holds_a_call = !inputs.empty() || !named_as(op, &TensorSpec::is_written, tensors).empty();
  if (!each_tensor && holds_a_call && std::ranges::count(tensors, main_name, &StoredTensor::name) > 0)
    std::erase_if(tensors, [&](const StoredTensor& tensor) { return tensor.name != main_name; });
  if (!each_tensor) argument.only();
  for (const StoredTensor& tensor : tensors) mains.push_back({tensor, {}});
  if (!each_tensor && mains.size() > 1) fail("the input {} is given twice", main_name);
  add_nearby_to(std::span(mains).last(tensors.size()), inputs);
}

}  // namespace

std::string some_names(const std::vector<StoredTensor>& tensors) {
  constexpr std::size_t kShown = 12;
  const std::string shown = join(names_of(std::span(tensors).first(std::min(tensors.size(), kShown))));
  return tensors.size() > kShown ? text("{}, and {} more", shown, tensors.size() - kShown) : shown;
}

const StoredTensor& TensorArgument::only() const {
  if (tensors.size() == 1) return tensors.front();
  fail("{0} holds {1} tensors. Pick one as {0}:TENSOR, from: {2}", path, tensors.size(), some_names(tensors));
}

TensorArgument open_argument(std::string words) {
  std::string name;
  const std::size_t name_end = words.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_");
  if (!split_file_and_tensor(words) && name_end != std::string::npos && words[name_end] == '=') {
    name = words.substr(0, name_end);
    words.erase(0, name_end + 1);
  }
  const auto [path, wanted] =
      split_file_and_tensor(words).value_or(std::pair(words.substr(0, words.find(':')), ""));
  if (const auto raw = open_raw_file(path, wanted)) return {name, path, {*raw}};
  std::vector<StoredTensor> tensors = open_tensor_file(path);
  if (tensors.empty()) fail("{} holds no tensors", path);
  if (wanted.empty()) return {name, path, tensors, tensors};
  const auto found = std::ranges::find(tensors, wanted, &StoredTensor::name);
  if (found != tensors.end()) return {name, path, {*found}, tensors};
  if (tensors.front().name.empty()) fail("{} holds one unnamed array. Leave out ':{}'", path, wanted);
  fail("{} has no tensor '{}'. Its tensors: {}", path, wanted, some_names(tensors));
}

void GivenFiles::add_nearby(const Op& op, const std::vector<StoredTensor>& tensors) {
  add_nearby_to(mains, named_as(op, &TensorSpec::is_read, tensors));
}

GivenFiles open_inputs(const Op& op, const std::vector<std::string>& arguments, bool each_tensor) {
  const std::string main_name = op.tensors(Params(op)).front().name;
  GivenFiles files;
  std::vector<StoredTensor> beside_others;
  for (const std::string& words : arguments) {
    const std::optional<TensorArgument> number = number_argument(words);
    const TensorArgument argument = number ? *number : open_argument(words);
    if (argument.name.empty() || argument.name == main_name) {
      if (number) fail("the input {} must be a file, and not a number", main_name);
      add_mains(op, argument, each_tensor, files.mains);
      std::ranges::move(named_as(op, &TensorSpec::is_written, argument.whole_file),
                        std::back_inserter(files.outputs));
    } else {
      if (!files.others.emplace(argument.name, argument.only()).second)
        fail("the input {} is given twice", argument.name);
      std::ranges::copy_if(argument.whole_file, std::back_inserter(beside_others),
                           [&](const StoredTensor& tensor) { return tensor.name != argument.only().name; });
    }
  }
  if (files.mains.empty()) fail("the input {0} is missing. Give it as --input {0}=FILE", main_name);
  files.add_nearby(op, beside_others);
  std::erase_if(files.outputs,
                [&](const StoredTensor& tensor) { return files.mains.front().nearby.contains(tensor.name); });
  return files;
}

}  // namespace lastbit
