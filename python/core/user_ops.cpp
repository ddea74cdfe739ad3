// A user's own op: its text goes to the harness, which calls back for the reference's ranges.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>

#include <algorithm>

#include "harness/base/text.h"
#include "harness/files/case_file.h"
#include "harness/model/formula.h"
#include "harness/user_op/user_op.h"
#include "properties/accepted_ranges.h"
#include "properties/ops.h"
#include "python/core/bindings.h"

namespace lastbit::python {
namespace {

template <class Element>
using Flat = nb::ndarray<const Element, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class Element>
std::span<const Element> span_of(const std::optional<Flat<Element>>& array, int64_t elements) {
  if (!array) return {};
  if (static_cast<int64_t>(array->size()) != elements) throw std::logic_error("an array has the wrong size");
  return {array->data(), array->size()};
}

// The harness copies an op's functions freely and on any thread. Only the last copy needs the GIL.
using Hook = std::shared_ptr<nb::callable>;

Hook hook_of(nb::callable function) {
  return {new nb::callable(std::move(function)), [](const nb::callable* last) {
            const nb::gil_scoped_acquire locked;
            delete last;
          }};
}

// Python copies what it finds there.
std::map<std::string, std::uintptr_t> addresses_of(const Tensors& tensors) {
  std::map<std::string, std::uintptr_t> addresses;
  for (const auto& [name, tensor] : tensors)
    addresses[name] = std::bit_cast<std::uintptr_t>(tensor.bytes().data());
  return addresses;
}

Fill fill_by(Hook hook) {
  return [hook = std::move(hook)](Tensor& tensor, Rng& rng) {
    const nb::gil_scoped_acquire locked;
    const std::optional drawn = nb::cast<Flat<double>>((*hook)(rng.next(), tensor.shape().dims()));
    auto next = span_of(drawn, tensor.shape().elements()).begin();
    tensor.generate([&](int64_t, int64_t) { return encode(tensor.format(), *next++, Overflow::special); });
  };
}

decltype(Op::spoil_unused) spoil_by(Hook hook) {
  return [hook = std::move(hook)](const Params& params, Tensors& inputs) {
    const nb::gil_scoped_acquire locked;
    using Masks = std::map<std::string, std::optional<Flat<bool>>>;
    for (const auto& [name, mask] : nb::cast<Masks>((*hook)(Params(params), addresses_of(inputs)))) {
      Tensor& input = inputs.at(name);
      const Code spoilt = input.format().has_nan() ? input.format().nan_code() : input.format().max_code();
      auto is_unused = span_of(mask, input.shape().elements()).begin();
      input.generate([&](int64_t line, int64_t col) { return *is_unused++ ? spoilt : input.at(line, col); });
    }
  };
}

// Values, ranges, unjudged, kept.
using OutputArrays = std::tuple<std::optional<Flat<double>>, std::optional<Flat<int64_t>>,
                                std::optional<Flat<bool>>, std::optional<Flat<bool>>>;

void expect_output(const Call& call, const std::string& name, const OutputArrays& arrays,
                   Expected& expected) {
  const int64_t elements = expected.codes().shape().elements();
  const auto& [values, ranges, unjudged, kept] = arrays;
  const std::span packed = span_of(ranges, elements);
  const ReferenceOutput output{span_of(values, elements),
                               {reinterpret_cast<const ref::PackedInterval*>(packed.data()), packed.size()},
                               span_of(unjudged, elements),
                               span_of(kept, elements)};
  const nb::gil_scoped_release unlocked;
  const auto& spoil = call.params.op().spoil_unused;
  std::optional<Tensors> given;
  if (kept && spoil) spoil(call.params, given.emplace(call.inputs));
  accept_ranges(output, kept ? &(given ? *given : call.inputs).at(name) : nullptr, expected);
}

// Any code is accepted, and yet none counts as unjudged.
void leave_to_requirements(Expected& expected) {
  const Format& format = expected.codes().format();
  const Code lowest =
      format.sign_bit() == 0 ? 0 : encode(format, -max_finite(format) - 1, Overflow::saturate);
  expected.codes().for_each([&](int64_t line, int64_t col) {
    expected.within(line, col, lowest, lowest, format.max_code());
    expected.or_not_finite(line, col);
  });
}

decltype(Op::expect) expect_by(Hook hook) {
  return [hook = std::move(hook)](const Call& call, Expectations& want) {
    const nb::gil_scoped_acquire locked;
    const auto got = call.outputs == nullptr ? std::nullopt : std::optional(addresses_of(*call.outputs));
    const auto [outputs, objections] =
        nb::cast<std::pair<std::map<std::string, OutputArrays>, std::vector<std::string>>>(
            (*hook)(Params(call.params), addresses_of(call.inputs), got));
    for (const std::string& why : objections) want.reject(why);
    for (const auto& [name, arrays] : outputs) expect_output(call, name, arrays, want[name]);
    for (const Definition::Operand& output : call.params.op().definition->returns) {
      if (!outputs.contains(output.name)) leave_to_requirements(want[output.name]);
    }
  };
}

using Named = std::vector<std::pair<std::string, std::string>>;

std::vector<Definition::Operand> operands_of(const Named& specs) {
  std::vector<Definition::Operand> operands;
  for (const auto& [name, spec] : specs) operands.push_back({name, spec});
  return operands;
}

// Below, unique, sorted, skip, total, fill.
using RuleFields =
    std::tuple<std::string, bool, bool, std::optional<int64_t>, std::string, std::optional<nb::callable>>;

Op op_from_python(const std::string& name,
                  const std::vector<std::pair<std::string, std::vector<std::string>>>& parameters,
                  const Named& inputs, const Named& weights, const Named& returns,
                  const std::map<std::string, RuleFields>& rules, const std::string& values,
                  const std::set<std::string>& stated_extents, bool reads_outputs, nb::callable expect,
                  std::optional<nb::callable> unused,
                  const std::vector<std::tuple<std::string, std::string, nb::callable>>& allowances) {
  UserOp user{{name, {}, {}, operands_of(inputs), operands_of(weights), operands_of(returns)},
              {},
              parse_values(values),
              stated_extents,
              reads_outputs};
  for (const auto& [parameter, words] : parameters) user.definition.parameters.push_back({parameter, words});
  for (const auto& [input, fields] : rules) {
    const auto& [below, unique, sorted, skip, total, fill] = fields;
    user.rules[input] = {below, unique, sorted, skip, total, fill ? fill_by(hook_of(*fill)) : Fill()};
  }
  Op op = make_user_op(std::move(user));
  op.expect = expect_by(hook_of(std::move(expect)));
  if (unused) op.spoil_unused = spoil_by(hook_of(std::move(*unused)));
  for (const auto& [argument, help, lenient] : allowances)
    op.allowances.push_back({argument, argument, help, expect_by(hook_of(lenient))});
  return op;
}

// The values of parameters in each saved case of a user's op.
std::vector<Named> saved_parameters(const std::string& path) {
  std::vector<Named> all;
  for (const std::string& file : list_cases({path})) {
    const Params params = load_case(all_ops(), file).test.params;
    Named& words = all.emplace_back();
    for (const Param& param : params.op().params) words.emplace_back(param.name, params.spell(param.name));
  }
  return all;
}

}  // namespace

void bind_user_ops(nb::module_& module) {
  nb::class_<Formula>(module, "Formula")
      .def(nb::new_([](const std::string& source) { return Formula::parse(source); }))
      .def("names", &Formula::names)
      .def("value", [](const Formula& formula, const std::map<std::string, int64_t>& sizes) {
        return formula.value([&](const std::string& name) { return sizes.at(name); });
      });
  module.def("parse_tensor", [](const std::string& source) {
    TensorFormula tensor = TensorFormula::parse(source);
    return std::pair(std::move(tensor.format), std::move(tensor.dims));
  });
  module.def("format_named", [](const std::string& word) {
    const Format* format = format_named(word);
    return format == nullptr ? std::nullopt : std::optional(std::string(format->name));
  });
  nb::class_<Op>(module, "Op")
      .def(nb::new_(&op_from_python), nb::arg("name"), nb::arg("parameters"), nb::arg("inputs"),
           nb::arg("weights"), nb::arg("returns"), nb::arg("rules"), nb::arg("values"),
           nb::arg("stated_extents"), nb::arg("reads_outputs"), nb::arg("expect"), nb::arg("unused").none(),
           nb::arg("allowances"));
  module.def("saved_parameters", saved_parameters);
}

}  // namespace lastbit::python
