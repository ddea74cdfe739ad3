#include "harness/given.h"

#include <algorithm>
#include <filesystem>

#include "harness/given_number.h"
#include "harness/text.h"

namespace lastbit {
namespace {

using Stored = std::map<std::string, StoredTensor>;

std::string main_input(const Op& op) { return op.tensors(Params(op)).front().name; }

bool exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

std::string some_names(const std::vector<StoredTensor>& tensors) {
  constexpr std::size_t kShown = 12;
  const std::string shown = join(names_of(std::span(tensors).first(std::min(tensors.size(), kShown))));
  return tensors.size() > kShown ? text("{}, and {} more", shown, tensors.size() - kShown) : shown;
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

Shape folded_shape(const StoredTensor& stored, const Format& format, int rank) {
  return fold(stored.dims, rank, stored.one_per_byte ? 1 : stored.format->storage_bits / format.storage_bits);
}

void require_type(const StoredTensor& stored, const TensorSpec& spec) {
  if (stored.format != nullptr && can_hold(*stored.format, *spec.format)) return;
  fail("{} must be of type {} here, and {} is {}{}", spec.name, spec.format->name, stored.label(),
       stored.type, stored.advice());
}

Tensor read_input(const StoredTensor& stored, const TensorSpec& spec) {
  return is_number(stored) ? read_number(stored, spec) : stored.read(*spec.format, spec.shape);
}

// The tensors that share a file with a main input. A header is read once, and only if an input is missing.
class Neighbours {
 public:
  void add_missing_inputs(const Params& params, const StoredTensor& main, Stored& stored) {
    if (main.name.empty()) return;
    for (const TensorSpec& spec : params.op().tensors(params)) {
      if (spec.is_written() || stored.contains(spec.name) || spec.name == main.name) continue;
      const auto [file, is_new] = by_file_.try_emplace(main.file->path());
      if (is_new) {
        for (const StoredTensor& tensor : open_tensor_file(file->first))
          file->second.emplace(tensor.name, tensor);
      }
      if (const auto found = file->second.find(spec.name); found != file->second.end()) stored.insert(*found);
    }
  }

 private:
  std::map<std::string, Stored> by_file_;
};

// In a file that holds a whole call, the op's other inputs are no candidates for the main one.
void drop_other_inputs(const Op& op, std::vector<StoredTensor>& tensors, bool each_tensor) {
  const TensorSpecs specs = op.tensors(Params(op));
  const std::string& main_name = specs.front().name;
  const auto is_other = [&](const StoredTensor& tensor) {
    const auto spec = std::ranges::find(specs, tensor.name, &TensorSpec::name);
    return spec != specs.begin() && spec != specs.end() && !spec->is_written();
  };
  if (std::ranges::all_of(tensors, is_other) || std::erase_if(tensors, is_other) == 0) return;
  if (!each_tensor && std::ranges::count(tensors, main_name, &StoredTensor::name) > 0)
    std::erase_if(tensors, [&](const StoredTensor& tensor) { return tensor.name != main_name; });
}

// NAME=NUMBER, unless a file has that name.
std::optional<TensorArgument> number_argument(const std::string& words) {
  const std::size_t equals = words.find('=');
  if (equals == std::string::npos || exists(words) || exists(words.substr(equals + 1))) return std::nullopt;
  const std::optional<StoredTensor> number = as_number(words.substr(equals + 1));
  if (!number) return std::nullopt;
  return TensorArgument{words.substr(0, equals), "", {*number}};
}

// Narrows the space to the format of the main input's file.
void take_format(Space& space, const StoredTensor& main) {
  const auto index = space.op->find(space.op->format_param);
  if (!index) return;
  const Param& param = space.op->params[*index];
  ValueSet& given = space.given[*index];
  const auto named = main.format == nullptr ? std::nullopt : param.try_parse(main.format->name);
  if (named && (given.empty() || given.contains(*named))) {
    given = ValueSet(*named);
  } else if (given.empty()) {
    const bool could_hold =
        main.format != nullptr && std::ranges::any_of(param.choices, [&](const std::string& name) {
          return can_hold(*main.format, *find_format(name));
        });
    fail("its type is {}, and {} takes {}{}", main.type, space.op->name, param.legal_values(),
         could_hold ? text(". If it holds the bits of one of those, say which with {}=", param.name)
                    : main.advice());
  }
}

void take_extents(const Space& space, const Stored& stored, Params& params) {
  const Op& op = *space.op;
  const TensorSpecs specs = op.tensors(params);
  std::map<std::string, Shape> shapes;
  for (const TensorSpec& spec : specs) {
    const auto found = stored.find(spec.name);
    if (found == stored.end()) {
      if (spec.is_written()) continue;  // If it is read too, it starts as zeros.
      fail("the input {0} is missing. Give it as --input {0}=FILE{1}", spec.name,
           spec.shape.rank == 1 && spec.shape.cols == 1 ? text(" or --input {}=NUMBER", spec.name) : "");
    }
    if (is_number(found->second)) {
      shapes[spec.name] = fold({}, spec.shape.rank, 1);
      continue;
    }
    require_type(found->second, spec);
    shapes[spec.name] = folded_shape(found->second, *spec.format, spec.shape.rank);
  }
  const auto read = [&](const std::string& name) {
    TensorSpec spec = *std::ranges::find(specs, name, &TensorSpec::name);
    spec.shape = shapes.at(name);
    return read_input(stored.at(name), spec);
  };
  set_extents(params, shapes, read);
  // An extent that the user gave wins, if the bytes allow it: only they know that an FP4 row is odd.
  for (std::size_t i = 0; i < op.params.size(); ++i) {
    if (op.params[i].kind == Param::Kind::extent && !space.given[i].empty()) {
      params.set(i, space.given[i].at_or_below(params.at(i)));
    }
  }
}

void require_matching_inputs(const Params& params, const Stored& stored) {
  std::vector<std::string> inputs;
  for (const TensorSpec& spec : params.op().tensors(params)) {
    if (!spec.is_read()) continue;
    inputs.push_back(spec.name);
    const auto found = stored.find(spec.name);
    if (found == stored.end()) continue;
    if (is_number(found->second)) {
      read_number(found->second, spec);
    } else {
      require_match(found->second, spec);
    }
  }
  for (const auto& [name, tensor] : stored) {
    if (std::ranges::count(inputs, name) > 0) continue;
    fail("{} takes no input '{}' with these parameters. Its inputs: {}", params.op().name, name,
         join(inputs));
  }
}

std::vector<GivenCase> cases_for(Space space, const Stored& stored, const StoredTensor& main,
                                 Neighbours& neighbours) {
  const Op& op = *space.op;
  const Space with_extents = space;
  for (std::size_t i = 0; i < op.params.size(); ++i) {
    // An optional input counts when it is given.
    if (stored.contains(op.params[i].name) && space.given[i].empty()) space.given[i] = ValueSet(1);
    if (op.params[i].kind == Param::Kind::extent) space.given[i] = {};
  }
  std::vector<GivenCase> cases;
  for (Params params : space.combinations()) {
    Stored inputs = stored;
    neighbours.add_missing_inputs(params, main, inputs);
    take_extents(with_extents, inputs, params);
    require_matching_inputs(params, inputs);
    cases.push_back({params, std::move(inputs), main.label()});
  }
  return cases;
}

}  // namespace

Case GivenCase::load() const {
  Case test{params};
  for (const TensorSpec& spec : test.specs()) {
    if (!spec.is_read()) continue;
    const auto stored = inputs.find(spec.name);
    test.inputs.emplace(spec.name, stored == inputs.end() ? Tensor(*spec.format, spec.shape)
                                                          : read_input(stored->second, spec));
  }
  return test;
}

Shape fold(std::vector<int64_t> dims, int rank, int64_t elements_each) {
  for (; std::ssize(dims) > rank; dims.erase(dims.begin())) dims[1] *= dims[0];
  dims.insert(dims.begin(), 3 - dims.size(), 1);
  return {rank, dims[0], dims[1], dims[2] * elements_each};
}

bool can_hold(const Format& stored, const Format& wanted) {
  return stored == wanted ||
         (stored.kind == Format::Kind::unsigned_integer && unit_bytes(stored) == unit_bytes(wanted));
}

void require_match(const StoredTensor& stored, const TensorSpec& spec) {
  require_type(stored, spec);
  const Shape shape = folded_shape(stored, *spec.format, spec.shape.rank);
  const auto width = [&](int64_t cols) { return stored.one_per_byte ? cols : row_bytes(*spec.format, cols); };
  if (shape.batch == spec.shape.batch && shape.rows == spec.shape.rows &&
      width(shape.cols) == width(spec.shape.cols))
    return;
  // One value for each row is often saved without its last dimension.
  if (spec.shape.cols == 1 && spec.format->storage_bits >= 8 && shape.elements() == spec.shape.elements())
    return;
  fail("{} must be {} here, and {} is {}", spec.name, spec.shape.describe(), stored.label(),
       shape.describe());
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
  if (wanted.empty()) return {name, path, std::move(tensors)};
  const auto found = std::ranges::find(tensors, wanted, &StoredTensor::name);
  if (found != tensors.end()) return {name, path, {*found}};
  if (tensors.front().name.empty()) fail("{} holds one unnamed array. Leave out ':{}'", path, wanted);
  fail("{} has no tensor '{}'. Its tensors: {}", path, wanted, some_names(tensors));
}

GivenFiles open_inputs(const Op& op, const std::vector<std::string>& arguments, bool each_tensor) {
  const std::string main_name = main_input(op);
  GivenFiles files;
  for (const std::string& words : arguments) {
    const std::optional<TensorArgument> number = number_argument(words);
    TensorArgument argument = number ? *number : open_argument(words);
    const bool is_main = argument.name.empty() || argument.name == main_name;
    if (is_main && number) fail("the input {} must be a file, and not a number", main_name);
    if (is_main) drop_other_inputs(op, argument.tensors, each_tensor);
    if (!is_main) {
      if (!files.others.emplace(argument.name, argument.only()).second)
        fail("the input {} is given twice", argument.name);
    } else if (each_tensor) {
      files.mains.insert(files.mains.end(), argument.tensors.begin(), argument.tensors.end());
    } else {
      files.mains.push_back(argument.only());
      if (files.mains.size() > 1) fail("the input {} is given twice", main_name);
    }
  }
  if (files.mains.empty()) fail("the input {0} is missing. Give it as --input {0}=FILE", main_name);
  return files;
}

void set_extents(Params& params, const std::map<std::string, Shape>& shapes, const Op::ReadInput& read) {
  const Op& op = params.op();
  if (op.extents_from) return op.extents_from(shapes, read, params);
  const Shape& main = shapes.at(op.tensors(params).front().name);
  if (op.find("batch")) params.set("batch", main.batch);
  params.set("rows", main.rows);
  params.set("cols", main.cols);
}

GivenCases given_cases(const Space& space, const GivenFiles& files) {
  const std::string main_name = main_input(*space.op);
  const std::vector<StoredTensor>& mains = files.mains;
  Stored stored = files.others;
  GivenCases given;
  Neighbours neighbours;
  for (const StoredTensor& main : mains) {
    stored.insert_or_assign(main_name, main);
    bool has_format = false;
    try {
      Space own = space;
      take_format(own, main);
      has_format = true;
      std::ranges::move(cases_for(std::move(own), stored, main, neighbours), std::back_inserter(given.cases));
    } catch (const Error& error) {
      // From there on an error names the input at fault, which may be another.
      if (has_format && mains.size() == 1) throw;
      given.unfit.push_back(text("{}: {}", main.label(), error.what()));
    }
  }
  if (!given.cases.empty()) return given;
  if (mains.size() == 1) throw Error(given.unfit.front());
  fail("none of the {} tensors fits {}. The first is {}", mains.size(), space.op->name, given.unfit.front());
}

}  // namespace lastbit
