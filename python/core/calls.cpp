#include <nanobind/stl/optional.h>

#include <algorithm>

#include "harness/base/text.h"
#include "harness/campaign/backends.h"
#include "harness/files/input_files.h"
#include "harness/files/optional_tensors.h"
#include "harness/judge/check.h"
#include "harness/model/definition.h"
#include "harness/model/space.h"
#include "properties/ops.h"
#include "python/core/bindings.h"

namespace lastbit::python {
namespace {

// An array's format, and its shape in units of storage: bytes, for FP4.
using Given = std::pair<std::string, std::vector<int64_t>>;
// By tensor: the address of its first element, and the bytes from one row to the next.
using Locations = std::map<std::string, std::pair<std::uintptr_t, int64_t>>;

void* pointer(std::uintptr_t address) { return std::bit_cast<void*>(address); }

bool is_switch(const Param& param) { return param.choices == std::vector<std::string>{"0", "1"}; }

bool turns_on_an_input(Params params, const Param& param) {
  if (!is_switch(param)) return false;
  params.set(param.name, 1);
  return std::ranges::any_of(params.op().tensors(params), [&](const TensorSpec& spec) {
    return spec.is_read() && spec.name == param.name;
  });
}

nb::object parameter(const Params& params, const std::string& name) {
  const Param& param = params.op().param(name);
  if (params.op().definition && param.kind == Param::Kind::choice)
    return nb::module_::import_("lastbit._op.words").attr("value_of")(params.spell(name));
  if (turns_on_an_input(params, param)) return nb::none();
  if (is_switch(param)) return nb::cast(params.on(name));
  switch (param.kind) {
    case Param::Kind::choice: return nb::cast(params.spell(name));
    case Param::Kind::real: return nb::cast(params.real(name));
    case Param::Kind::seed: return nb::cast(params.as<std::uint64_t>(name));
    default: return nb::cast(params[name]);
  }
}

// The parameters that the op gained after its first release, and that have their defaults.
std::vector<std::string> unused_additions(const Params& params) {
  std::vector<std::string> names;
  for (const Param& param : params.op().params) {
    if (param.is_added && params[param.name] == param.fallback) names.push_back(param.name);
  }
  return names;
}

auto tensors(const Params& params) {
  std::vector<std::tuple<std::string, std::string, std::vector<int64_t>, bool, bool, bool>> all;
  for (const TensorSpec& spec : params.op().tensors(params)) {
    std::vector<int64_t> dims = spec.shape.dims();
    dims.back() = row_bytes(*spec.format, dims.back()) / unit_bytes(*spec.format);
    if (spec.is_scalar) dims.clear();
    all.emplace_back(spec.name, spec.format->name, dims, spec.is_read(), spec.is_written(), spec.may_be_flat);
  }
  return all;
}

// Of a user's op: its weights, and its outputs in the order in which they are returned.
std::optional<std::pair<std::vector<std::string>, std::vector<std::string>>> weights_and_returns(
    const Params& params) {
  const Definition* definition = params.op().definition.get();
  if (definition == nullptr) return std::nullopt;
  return std::pair(names_of(definition->weights), names_of(definition->returns));
}

// How many leading dimensions each tensor has in common with the main input, whatever the extents.
std::vector<int64_t> shared_dims(const Params& params) {
  const TensorSpecs specs = params.op().tensors(params);
  const auto leading = std::span(specs.front().dims).first(specs.front().dims.size() - 1);
  std::vector<int64_t> counts;
  for (const TensorSpec& spec : specs)
    counts.push_back(std::ranges::mismatch(leading, spec.dims).in1 - leading.begin());
  return counts;
}

// The call that takes these arrays. The caller confirms that they fit it.
Params call_for(const std::string& op_name, const std::vector<std::string>& settings,
                const std::vector<Given>& positional, std::map<std::string, Given> named,
                const std::function<nb::bytes(const std::string&, int64_t)>& read_bytes) {
  Space space(find_op(all_ops(), op_name), settings);
  const Op& op = *space.op;
  for (std::size_t i = 0; i < op.params.size(); ++i) {
    const Param& param = op.params[i];
    if (space.constraints[i].size() > 1) fail("give one value for {}, and not a list or a range", param.name);
    if (!space.constraints[i].empty()) continue;
    if (param.name != op.format_param) continue;
    if (const auto format = param.try_parse(positional.at(0).first)) space.constraints[i] = ValueSet(*format);
  }
  std::set<std::string> names;
  for (const auto& [name, given] : named) names.insert(name);
  switch_on(space, names);
  Params params = space.combinations().front();
  const TensorSpecs specs = op.tensors(params);
  std::map<std::string, Shape> shapes;
  std::map<std::string, int64_t> positions;
  for (const TensorSpec& spec : specs) {
    if (!spec.is_read()) continue;
    if (!named.contains(spec.name) && positions.size() < positional.size()) {
      named[spec.name] = positional[positions.size()];
      positions.emplace(spec.name, positions.size());
    }
    if (named.contains(spec.name)) {
      shapes[spec.name] = fold(named[spec.name].second, spec.shape.rank,
                               unit_bytes(*spec.format) * 8 / spec.format->storage_bits);
    } else if (!spec.is_written()) {
      fail("the input {} is missing", spec.name);
    }
  }
  for (const auto& [name, given] : named) take_input_format(space, name, given.first, params);
  const auto read = [&](const std::string& name) {
    Tensor tensor(*std::ranges::find(specs, name, &TensorSpec::name)->format, shapes.at(name));
    const nb::bytes bytes = read_bytes(name, positions.contains(name) ? positions[name] : -1);
    if (bytes.size() != tensor.bytes().size()) fail("{} must be of type {}", name, tensor.format().name);
    std::copy_n(bytes.c_str(), bytes.size(), tensor.bytes().begin());
    return tensor;
  };
  set_extents(params, shapes, read);
  // Only the user knows that an FP4 row is odd.
  for (std::size_t i = 0; i < op.params.size(); ++i) {
    if (!space.constraints[i].empty()) params.set(i, space.constraints[i][0]);
  }
  if (const std::string obstacle = space.obstacle(params); !obstacle.empty()) throw Error(obstacle);
  return params;
}

// Each parameter's name, and what kind of value it takes in Python.
std::vector<std::pair<std::string, std::string>> kinds(const Params& params) {
  static const std::array kNames{"choice", "extent", "integer", "real", "seed"};
  const auto is_number = [](const std::string& word) {
    return word.find_first_not_of("0123456789") == word.npos;
  };
  std::vector<std::pair<std::string, std::string>> all;
  for (const Param& param : params.op().params) {
    const bool has_numbers =
        param.kind == Param::Kind::choice && std::ranges::all_of(param.choices, is_number);
    all.emplace_back(param.name, is_switch(param) ? "switch"
                                 : has_numbers    ? "integer"
                                                  : kNames.at(static_cast<std::size_t>(param.kind)));
  }
  return all;
}

// The calls that differ from this one in one parameter.
std::vector<Params> variants(const Params& params) {
  std::vector<Params> all;
  for (const Change& change : single_changes(params)) all.push_back(change.params);
  return all;
}

Params resized(Params params, const std::map<std::string, int64_t>& extents) {
  for (const auto& [name, extent] : extents) params.set(name, extent);
  return params;
}

std::vector<std::vector<std::string>> dims(const Params& params) {
  std::vector<std::vector<std::string>> all;
  for (const TensorSpec& spec : params.op().tensors(params)) all.push_back(spec.dims);
  return all;
}

// On copies of host memory.
void compute_copies(const Params& params, const std::string& backend, const Locations& locations) {
  const auto row_of = [&](const std::string& name, int64_t line) {
    const auto [address, pitch] = locations.at(name);
    return static_cast<std::uint8_t*>(pointer(address)) + line * pitch;
  };
  Case test{params};
  for (const TensorSpec& spec : test.specs()) {
    if (!spec.is_read()) continue;
    Tensor& input = test.inputs.try_emplace(spec.name, *spec.format, spec.shape).first->second;
    for (int64_t line = 0; line < spec.shape.filled_lines(); ++line)
      std::copy_n(row_of(spec.name, line), input.row(line).size(), input.row(line).begin());
  }
  for (const auto& [name, output] :
       compute(test, *open_subjects(all_ops(), {backend}, "").subjects.front())) {
    for (int64_t line = 0; line < output.shape().filled_lines(); ++line)
      std::ranges::copy(output.row(line), row_of(name, line));
  }
}

}  // namespace

void bind_calls(nb::module_& module) {
  nb::class_<Params>(module, "Call")
      .def("parameter_names", [](const Params& params) { return names_of(params.op().params); })
      .def("unused_additions", unused_additions)
      .def("count_extents", [](const Params& params) { return params.op().extents().size(); })
      .def("parameter", parameter)
      .def("tensors", tensors)
      .def("weights_and_returns", weights_and_returns)
      .def("shared_dims", shared_dims)
      .def("dims", dims)
      .def("kinds", kinds)
      .def("variants", variants)
      .def("resized", resized)
      .def("compute", compute_copies, nb::call_guard<nb::gil_scoped_release>());
  module.def("call_for", call_for);
}

}  // namespace lastbit::python
