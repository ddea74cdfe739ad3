#include "harness/user_op/user_op.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "harness/base/text.h"
#include "harness/model/formula.h"
#include "harness/user_op/edge_shapes.h"
#include "harness/user_op/edge_values.h"
#include "harness/user_op/explain.h"
#include "harness/user_op/indexes.h"

namespace lastbit {
namespace {

template <class Parsed>
Parsed parsed_for(const std::string& tensor, const std::string& source) try {
  return Parsed::parse(source);
} catch (const Error& error) {
  fail("{}: {}", tensor, error.what());
}

// What the op's text says, parsed once.
struct Formulas {
  explicit Formulas(const UserOp& user) {
    const Definition& definition = user.definition;
    for (const auto* operands : {&definition.inputs, &definition.weights, &definition.returns}) {
      for (const auto& [name, spec] : *operands)
        tensors.push_back({name, parsed_for<TensorFormula>(name, spec).dims});
    }
    for (const auto& [name, rule] : user.rules) {
      if (!rule.fill) bounds.emplace(name, parsed_for<Formula>(name, rule.below + rule.total));
    }
  }

  std::vector<TensorDims> tensors;
  std::map<std::string, Formula> bounds;
};

// Those that only bound an index come first, and the width of the first tensor that has rows comes last.
std::vector<std::string> extents_in(const Formulas& formulas, const Definition& definition) {
  std::vector<std::string> names;
  const auto add = [&](const Formula& formula, bool moves) {
    for (const std::string& name : formula.names()) {
      if (moves) std::erase(names, name);
      if (std::ranges::count(names, name) == 0 &&
          std::ranges::count(definition.parameters, name, &Definition::Parameter::name) == 0)
        names.push_back(name);
    }
  };
  for (const auto& [name, bound] : formulas.bounds) add(bound, false);
  std::vector<std::string> bounding = std::exchange(names, {});
  for (const TensorDims& tensor : formulas.tensors) {
    for (const Formula& dim : tensor.dims) add(dim, false);
  }
  const auto main =
      std::ranges::find_if(formulas.tensors, [](const TensorDims& tensor) { return tensor.dims.size() > 1; });
  if (main != formulas.tensors.end()) add(main->dims.back(), true);
  std::erase_if(bounding, [&](const std::string& name) { return std::ranges::count(names, name) > 0; });
  names.insert(names.begin(), bounding.begin(), bounding.end());
  return names;
}

// Who writes D//2 has an even D in mind, and the reference seldom takes another.
std::function<void(Params&)> fit_to_divisors(const Op& op, const Formulas& formulas,
                                             const std::set<std::string>& stated) {
  std::map<std::string, std::vector<Formula>> divisors;
  for (const TensorDims& tensor : formulas.tensors) {
    for (const Formula& dim : tensor.dims) {
      for (auto& [name, divisor] : dim.divisions()) {
        if (op.param(name).kind == Param::Kind::extent && !stated.contains(name))
          divisors[name].push_back(std::move(divisor));
      }
    }
  }
  if (divisors.empty()) return {};
  return [divisors](Params& params) {
    // A divisor may itself be divided.
    for (std::size_t pass = 0; pass < divisors.size(); ++pass) {
      for (const auto& [name, all] : divisors) {
        int64_t multiple = 1;
        for (const Formula& divisor : all) {
          const int64_t value = std::clamp<int64_t>(value_in(params, divisor).value_or(1), 1, INT32_MAX);
          multiple = std::min<int64_t>(std::lcm(multiple, value), INT32_MAX);
        }
        params.set(name, std::max<int64_t>(params[name] / multiple, 1) * multiple);
      }
    }
  };
}

// A reference may cross any two tensors, as a product of matrices does, and then costs more than they show.
std::function<int64_t(const Params&)> cost_with_products(const Op& op, std::size_t bounding) {
  return [largest_tensor = op.cost, extents = op.extents(), bounding](const Params& params) {
    constexpr double kTermsToAnElement = 16;
    double terms = 1;
    for (const std::size_t i : std::span(extents).subspan(bounding))
      terms *= static_cast<double>(params.at(i));
    return std::max(largest_tensor(params),
                    static_cast<int64_t>(std::min(terms / kTermsToAnElement, 0x1p60)));
  };
}

std::size_t count_bounding(const Formulas& formulas, const std::vector<std::string>& extents) {
  std::set<std::string> shaping;
  for (const TensorDims& tensor : formulas.tensors) {
    for (const Formula& dim : tensor.dims) {
      for (const std::string& name : dim.names()) shaping.insert(name);
    }
  }
  return std::ranges::count_if(extents, [&](const std::string& name) { return !shaping.contains(name); });
}

void add_draws(const UserOp& user, const Formulas& formulas, const Params& params, TensorSpec& spec) {
  const auto rule = user.rules.find(spec.name);
  if (rule == user.rules.end()) {
    spec.fills = edge_fills(*spec.format, user.values.of(spec.name));
    return;
  }
  if (rule->second.fill) {
    spec.own_draw = rule->second.fill;
  } else {
    draw_as_indexes(rule->second, value_in(params, formulas.bounds.at(spec.name)).value_or(0), spec);
  }
  spec.typical = spec.own_draw;
}

}  // namespace

Op make_user_op(UserOp user) {
  const auto formulas = std::make_shared<const Formulas>(user);
  user.definition.extents = extents_in(*formulas, user.definition);
  const auto shared = std::make_shared<const UserOp>(std::move(user));
  Op op = op_without_reference(shared->definition);
  for (const auto& [name, bound] : formulas->bounds) require_whole_numbers(bound, op);
  const std::size_t bounding = count_bounding(*formulas, shared->definition.extents);

  op.conflict = [=, in_shapes = op.conflict, plain = op.tensors](const Params& params) {
    std::string conflict = in_shapes(params);
    if (!conflict.empty() || formulas->bounds.empty()) return conflict;
    for (const TensorSpec& spec : plain(params)) {
      const auto bound = formulas->bounds.find(spec.name);
      if (conflict.empty() && bound != formulas->bounds.end())
        conflict = index_conflict(shared->rules.at(spec.name), value_in(params, bound->second), spec);
    }
    return conflict;
  };
  op.tensors = [=, plain = op.tensors](const Params& params) {
    TensorSpecs specs = plain(params);
    for (TensorSpec& spec : specs) {
      if (spec.is_read()) add_draws(*shared, *formulas, params, spec);
      // Others are judged under such an output, so it is judged first, and cannot be left out.
      spec.is_scale =
          spec.is_written() && (shared->reads_outputs || spec.name.find("scale") != std::string::npos);
    }
    return specs;
  };
  op.fit = fit_to_divisors(op, *formulas, shared->stated_extents);
  op.cost = cost_with_products(op, bounding);
  op.draw_extents = [bounding](const Space& space, Params& params, Choices& choices) {
    draw_edge_shape(space, bounding, params, choices);
  };
  op.joint_fills = joint_edge_fills(shared->values);
  op.explain = [formulas](const Call& call, const Element& element) {
    return explain_by_position(formulas->tensors, call, element);
  };
  return op;
}

}  // namespace lastbit
