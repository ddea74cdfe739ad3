#include "harness/model/definition.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <set>

#include "harness/base/text.h"
#include "harness/model/formula.h"
#include "harness/model/op.h"

namespace lastbit {
namespace {

struct StatedTensor {
  std::string name;
  std::string spec;
  Role role;
  TensorFormula formula;
  std::vector<const Format*> formats = {};  // One, or one for each value of the parameter that names it.
};

void require_new_name(const std::string& name, std::set<std::string>& taken) {
  if (!is_identifier(name)) fail("'{}' is not a name", name);
  if (!taken.insert(name).second) fail("{} is the name of two things. Rename one", name);
}

std::vector<const Format*> formats_of(const std::string& word, const Op& op) {
  const auto index = op.find(word);
  const bool is_parameter = index && op.params[*index].kind == Param::Kind::choice;
  std::vector<const Format*> formats;
  for (const std::string& name : is_parameter ? op.params[*index].choices : std::vector{word}) {
    if (formats.emplace_back(format_named(name)) != nullptr) continue;
    std::vector<std::string> known;
    for (const Format* format : all_formats()) known.emplace_back(format->name);
    fail("'{}' is no format{}. The formats: {}, int64, bool", name, is_parameter ? "" : " and no parameter",
         join(known));
  }
  return formats;
}

StatedTensor stated_tensor(const Definition::Operand& operand, Role role, const Op& op) try {
  StatedTensor tensor{operand.name, operand.spec, role, TensorFormula::parse(operand.spec)};
  tensor.formats = formats_of(tensor.formula.format, op);
  for (const Formula& dim : tensor.formula.dims) require_whole_numbers(dim, op);
  return tensor;
} catch (const Error& error) {
  fail("{}: {}", operand.name, error.what());
}

std::vector<StatedTensor> stated_tensors(const Definition& definition, const Op& op,
                                         std::set<std::string>& names) {
  std::vector<StatedTensor> tensors;
  for (const auto* operands : {&definition.inputs, &definition.weights}) {
    for (const Definition::Operand& operand : *operands) {
      require_new_name(operand.name, names);
      tensors.push_back(stated_tensor(operand, Role::input, op));
    }
  }
  if (tensors.empty()) fail("an op needs an input tensor, such as x=\"bf16[M, N]\"");
  if (definition.returns.empty()) fail("an op needs an output, such as returns=\"bf16[M, N]\"");
  for (const Definition::Operand& operand : definition.returns) {
    StatedTensor output = stated_tensor(operand, Role::output, op);
    const auto input = std::ranges::find(tensors, operand.name, &StatedTensor::name);
    if (input == tensors.end() || input->role != Role::input) {
      require_new_name(operand.name, names);
      tensors.push_back(std::move(output));
      continue;
    }
    if (input->formats != output.formats || input->formula.dims != output.formula.dims) {
      fail("the output {} has an input's name, so it is updated in place, and must be {} and not {}",
           operand.name, input->spec, operand.spec);
    }
    input->role = Role::in_out;
  }
  return tensors;
}

TensorSpec spec_in(const Params& params, const StatedTensor& tensor) {
  const Value format = tensor.formats.size() == 1 ? 0 : params[tensor.formula.format];
  TensorSpec spec{tensor.name, tensor.role, tensor.formats[format], shape_in(params, tensor.formula)};
  for (const Formula& dim : tensor.formula.dims) {
    const bool is_extent =
        dim.kind == Formula::Kind::name && params.op().param(dim.name).kind == Param::Kind::extent;
    spec.dims.push_back(is_extent ? dim.name : "");
  }
  spec.is_scalar = spec.dims.empty();
  spec.dims.resize(spec.shape.rank);
  return spec;
}

// A tensor is empty only where the user has asked for an extent of 0.
std::string conflict_of(const Params& params, const StatedTensor& tensor) {
  const auto is_zero = [&](const std::string& name) { return params.spell(name) == "0"; };
  double elements = 1;
  for (const Formula& dim : tensor.formula.dims) {
    const int64_t size = value_in(params, dim).value_or(-1);
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
    if (elements < 0x1p56 && (size > 0 || (size == 0 && std::ranges::any_of(dim.names(), is_zero)))) continue;
    return text("{} is {}, which is no shape with {}", tensor.name, tensor.spec, params.describe());
  }
  return "";
}

}  // namespace

Op op_without_reference(const Definition& definition) {
  if (!is_identifier(definition.name)) fail("'{}' is not a name", definition.name);
  Op op{.name = definition.name,
        .help = "An op that is defined in Python.",
        .params = {},
        .tensors = {},
        .expect = {},
        .explain = {}};
  std::set<std::string> names;
  for (const std::string& name : definition.extents) {
    require_new_name(name, names);
    op.params.push_back(extent(name, {8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096}, ""));
  }
  for (const auto& [name, values] : definition.parameters) {
    require_new_name(name, names);
    if (values.empty()) fail("{} has no values", name);
    op.params.push_back(choice(name, values, ""));
  }
  const auto tensors =
      std::make_shared<const std::vector<StatedTensor>>(stated_tensors(definition, op, names));
  op.format_param = tensors->front().formula.format;
  op.definition = std::make_shared<const Definition>(definition);
  op.tensors = [tensors](const Params& params) {
    TensorSpecs specs;
    specs.reserve(tensors->size());
    for (const StatedTensor& tensor : *tensors) specs.push_back(spec_in(params, tensor));
    return specs;
  };
  op.conflict = [tensors](const Params& params) {
    std::string conflict;
    for (auto tensor = tensors->begin(); conflict.empty() && tensor != tensors->end(); ++tensor)
      conflict = conflict_of(params, *tensor);
    return conflict;
  };
  op.cost = [tensors](const Params& params) {
    int64_t most = 0;
    for (const StatedTensor& tensor : *tensors)
      most = std::max(most, shape_in(params, tensor.formula).elements());
    return most;
  };
  op.expect = [name = op.name](const Call&, Expectations&) {
    fail("the reference of {} is in Python. Use lastbit.replay(path, kernel, op=...) there", name);
  };
  op.explain = [](const Call&, const Element&) { return std::vector<Fact>(); };
  return op;
}

const Op& lasting_op(const Definition& definition) {
  static std::mutex mutex;
  static std::deque<Op> ops;
  const std::scoped_lock lock(mutex);
  const auto known = std::ranges::find_if(ops, [&](const Op& op) { return *op.definition == definition; });
  return known != ops.end() ? *known : ops.emplace_back(op_without_reference(definition));
}

}  // namespace lastbit
