#include "harness/files/input_files.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/files/input_match.h"
#include "harness/files/input_number.h"
#include "harness/files/optional_tensors.h"

namespace lastbit {
namespace {

Tensor read_input(const StoredTensor& stored, const TensorSpec& spec, const StoredTensor& main) {
  if (is_number(stored)) return read_number(stored, spec);
  if (broadcasts(stored, spec, main)) return read_broadcast(stored, spec, main);
  return stored.read(*spec.format, spec.shape);
}

void take_extents(const Space& space, const StoredTensors& stored, Params& params) {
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
    return read_input(stored.at(name), spec, stored.at(specs.front().name));
  };
  set_extents(params, shapes, read);
  // An extent that the user gave wins, if the bytes allow it: only they know that an FP4 row is odd.
  for (std::size_t i = 0; i < op.params.size(); ++i) {
    if (op.params[i].kind == Param::Kind::extent && !space.constraints[i].empty()) {
      params.set(i, space.constraints[i].at_or_below(params.at(i)));
    }
    // A default may follow the extents, which come before it.
    if (op.params[i].default_text && space.constraints[i].empty()) params.set(i, space.default_at(params, i));
  }
}

void require_matching_inputs(const Params& params, const StoredTensors& stored, const StoredTensor& main) {
  std::vector<std::string> inputs;
  for (const TensorSpec& spec : params.op().tensors(params)) {
    if (!spec.is_read()) continue;
    inputs.push_back(spec.name);
    const auto found = stored.find(spec.name);
    if (found == stored.end()) continue;
    if (is_number(found->second)) {
      read_number(found->second, spec);
    } else if (!broadcasts(found->second, spec, main)) {
      require_match(found->second, spec, params, main);
    }
  }
  for (const auto& [name, tensor] : stored) {
    if (std::ranges::count(inputs, name) > 0) continue;
    fail("{} takes no input '{}' with these parameters. Its inputs: {}{}", params.op().name, name,
         join(inputs), advice_on_switch(params, name, &TensorSpec::is_read));
  }
}

std::vector<GivenCase> cases_for(Space space, StoredTensors named, const MainInput& main) {
  const Op& op = *space.op;
  const Space with_extents = space;
  std::set<std::string> names;
  for (const auto& [name, tensor] : named) names.insert(name);
  switch_on(space, names);
  for (const auto& [name, tensor] : main.nearby) names.insert(name);
  const std::vector<std::string> switched_on = switch_on(space, names);
  for (std::size_t i = 0; i < op.params.size(); ++i) {
    if (op.params[i].kind == Param::Kind::extent) space.constraints[i] = {};
  }
  named.insert_or_assign(op.tensors(Params(op)).front().name, main.tensor);

  std::vector<GivenCase> cases;
  for (Params params : space.combinations()) {
    StoredTensors inputs = named;
    for (const TensorSpec& spec : op.tensors(params)) {
      if (const auto found = main.nearby.find(spec.name); found != main.nearby.end()) inputs.insert(*found);
    }
    for (const auto& [name, stored] : inputs) {
      if (stored.format != nullptr) take_input_format(space, name, stored.format->name, params);
    }
    try {
      take_extents(with_extents, inputs, params);
      require_matching_inputs(params, inputs, main.tensor);
      if (const std::string obstacle = space.obstacle(params); !obstacle.empty()) throw Error(obstacle);
    } catch (const Error& error) {
      if (switched_on.empty()) throw;
      fail("{}. (The tensors in the file set {}. If the call did not, give 0 there.)", error.what(),
           join(switched_on, " "));
    }
    cases.push_back({params, std::move(inputs), main.tensor.label(), switched_on});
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
                                                          : read_input(stored->second, spec, main()));
  }
  return test;
}

Shape fold(std::vector<int64_t> dims, int rank, int64_t elements_each) {
  for (; std::ssize(dims) > rank; dims.erase(dims.begin())) dims[1] *= dims[0];
  dims.insert(dims.begin(), rank - dims.size(), 1);
  dims.back() *= elements_each;
  return Shape::from_dims(dims);
}

void take_format(Space& space, const StoredTensor& main) {
  const auto index = space.op->find(space.op->format_param);
  if (!index) return;
  const Param& param = space.op->params[*index];
  ValueSet& given = space.constraints[*index];
  const auto named = main.format == nullptr ? std::nullopt : param.try_parse(main.format->name);
  if (named && (given.empty() || given.contains(*named))) {
    given = ValueSet(*named);
  } else if (given.empty()) {
    const bool could_hold =
        main.format != nullptr && std::ranges::any_of(param.choices, [&](const std::string& name) {
          const Format* format = find_format(name);
          return format != nullptr && can_hold(*main.format, *format);
        });
    fail("{}: its type is {}, and {} takes {}{}", main.label(), main.type, space.op->name,
         param.legal_values(),
         could_hold ? text(". If it holds the bits of one of those, say which with {}=", param.name)
                    : main.advice());
  }
}

void set_extents(Params& params, const std::map<std::string, Shape>& shapes, const Op::ReadInput& read) {
  const Op& op = params.op();
  if (op.extents_from) return op.extents_from(shapes, read, params);
  // The first input that has an extent sets it. The caller confirms that the others agree.
  std::set<std::string> known{""};
  for (const TensorSpec& spec : op.tensors(params)) {
    if (!shapes.contains(spec.name)) continue;
    const std::vector<int64_t> sizes = shapes.at(spec.name).dims();
    for (std::size_t i = 0; i < spec.dims.size(); ++i) {
      if (known.insert(spec.dims[i]).second) params.set(spec.dims[i], sizes[i]);
    }
  }
}

GivenCases given_cases(const Space& space, const GivenFiles& files) {
  GivenCases given;
  for (const MainInput& main : files.mains) {
    std::string label;  // An error about the format has it already.
    try {
      Space own = space;
      take_format(own, main.tensor);
      label = main.tensor.label() + ": ";
      std::ranges::move(cases_for(std::move(own), files.others, main), std::back_inserter(given.cases));
    } catch (const Error& error) {
      if (files.mains.size() == 1) throw;
      given.unfit.push_back(label + error.what());
    }
  }
  if (!given.cases.empty()) return given;
  fail("none of the {} tensors fits {}. The first is {}", files.mains.size(), space.op->name,
       given.unfit.front());
}

}  // namespace lastbit
