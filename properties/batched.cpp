#include "properties/batched.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/draw/draw_extents.h"

namespace lastbit {
namespace {

// Whatever its size, a matrix has a tile of scales, a launch and a call of the reference.
constexpr int64_t kLeastMatrixCost = 512;

// `change`, on each matrix apart, so that its patterns meet that matrix's blocks.
template <class... Rest>
std::function<void(Tensor&, Rest...)> in_each_matrix(const std::function<void(Tensor&, Rest...)>& change,
                                                     const Shape& shape) {
  if (!change) return {};
  return [=](Tensor& tensor, Rest... rest) {
    for (std::size_t done = 0; done < tensor.bytes().size();) {
      Tensor matrix(tensor.format(), shape);
      std::ranges::copy(tensor.bytes().subspan(done, matrix.bytes().size()), matrix.bytes().begin());
      change(matrix, rest...);
      std::ranges::copy(matrix.bytes(), &tensor.bytes()[done]);
      done += matrix.bytes().size();
    }
  };
}

TensorSpec stacked(TensorSpec spec, int64_t batch) {
  const Shape one = spec.shape;
  for (Fill& fill : spec.fills) fill = in_each_matrix(fill, one);
  spec.typical = in_each_matrix(spec.typical, one);
  spec.own_draw = in_each_matrix(spec.own_draw, one);
  spec.mend = in_each_matrix(spec.mend, one);
  spec.dims.resize(one.rank);
  spec.dims.insert(spec.dims.begin(), "batch");
  spec.shape = one.rank == 1 ? Shape::of(batch, one.cols) : Shape::of(batch, one.rows, one.cols);
  spec.may_be_flat = one.rank == 1;
  if (one.rank == 1 && spec.in_short_block)
    spec.in_short_block = [in_one = spec.in_short_block](int64_t, int64_t col) { return in_one(0, col); };
  return spec;
}

// One matrix of a batched call, as a call of the plain op.
struct Matrix {
  Params params;
  Tensors inputs;
  std::optional<Tensors> outputs;
  const ZeroGaps* zero_gaps;

  Call call() const { return {params, inputs, outputs ? &*outputs : nullptr, zero_gaps}; }
};

struct Batches {
  Op plain;
  std::set<std::string> shared_inputs;

  TensorSpecs tensors(const Params& params) const {
    TensorSpecs specs = plain.tensors(Params(plain, params));
    for (TensorSpec& spec : specs) {
      if (params.on("batched") && !shared_inputs.contains(spec.name)) spec = stacked(spec, params["batch"]);
    }
    return specs;
  }

  Matrix matrix_of(const Call& call, int64_t index) const {
    const Params params(plain, call.params);
    const TensorSpecs specs = plain.tensors(params);
    const auto parts_of = [&](const Tensors& wholes) {
      Tensors parts;
      for (const TensorSpec& spec : specs) {
        const auto whole = wholes.find(spec.name);
        if (whole == wholes.end()) continue;
        const std::span part = parts.try_emplace(spec.name, *spec.format, spec.shape).first->second.bytes();
        const std::size_t first = shared_inputs.contains(spec.name) ? 0 : index * part.size();
        std::ranges::copy(whole->second.bytes().subspan(first, part.size()), part.begin());
      }
      return parts;
    };
    return {params, parts_of(call.inputs),
            call.outputs == nullptr ? std::nullopt : std::optional(parts_of(*call.outputs)), call.zero_gaps};
  }

  // The first matrix decides whether the op draws them.
  bool draw_inputs(const Params& params, Tensors& inputs, Rng& rng) const {
    for (int64_t index = 0; index < params["batch"]; ++index) {
      Matrix matrix = matrix_of({params, inputs}, index);
      while (!plain.draw_inputs(matrix.params, matrix.inputs, rng)) {
        if (index == 0) return false;
      }
      for (const auto& [name, part] : matrix.inputs) {
        const std::size_t first = shared_inputs.contains(name) ? 0 : index * part.bytes().size();
        std::ranges::copy(part.bytes(), inputs.at(name).bytes().subspan(first).begin());
      }
    }
    return true;
  }

  void expect(const Call& call, Expectations& want) const {
    TensorSpecs outputs = plain.tensors(Params(plain, call.params));
    std::erase_if(outputs,
                  [](const TensorSpec& spec) { return !spec.is_written() || spec.shape.elements() == 0; });
    for (int64_t index = 0; index < call.params["batch"] && !outputs.empty(); ++index) {
      const Expectations of_one = expectations(matrix_of(call, index).call());
      for (const TensorSpec& spec : outputs)
        want[spec.name].insert(index * spec.shape.lines(), of_one[spec.name]);
    }
  }

  // Which matrix holds the element, and its place there.
  std::pair<int64_t, Element> locate(const Call& call, const Element& element) const {
    const TensorSpecs specs = plain.tensors(Params(plain, call.params));
    const int64_t lines = std::ranges::find(specs, element.tensor, &TensorSpec::name)->shape.lines();
    return {element.line / lines, {element.tensor, element.line % lines, element.col}};
  }

  std::vector<Fact> explain(const Call& call, const Element& element) const {
    const auto [index, within] = locate(call, element);
    std::vector<Fact> facts = plain.explain(matrix_of(call, index).call(), within);
    if (call.params.on("batched"))
      facts.insert(facts.begin(), {"matrix", text("{}, and the indexes below are within it", index)});
    return facts;
  }
};

// A few matrices show what many would, and each costs a launch.
void draw_few_matrices(const Op& plain, const Space& space, Params& params, Choices& choices) {
  constexpr int64_t kMostCost = 600'000;
  const std::size_t batch = space.op->index_of("batch");
  const auto draw_matrix = plain.draw_extents ? plain.draw_extents : draw_budgeted_extents;
  if (params.on("batched") && !space.is_free(batch)) return draw_matrix(space, params, choices);
  const Value count = choices.one_in(64) ? 0 : choices.pick({1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 8, 33});
  Space few = space;
  few.constraints[batch] = ValueSet(params.on("batched") ? count : 1);
  draw_matrix(few, params, choices);
  params.set(batch, few.constraints[batch][0]);
  while (params.at(batch) > 3 && cost_of(params) > kMostCost) params.set(batch, params.at(batch) / 2);
}

}  // namespace

Op with_batches(Op op, std::set<std::string> shared_inputs) {
  const auto of = std::make_shared<const Batches>(Batches{op, std::move(shared_inputs)});
  op.extended_by = "batched";

  Op batched = op;
  batched.params.insert(batched.params.begin(),
                        extent("batch", {2}, "the number of matrices, with batched=1"));
  batched.params.push_back(
      on_off("batched", "take a batch of matrices, each with its own blocks and padding"));
  for (Preset& preset : batched.presets) {
    for (Deviation& deviation : preset.deviations) {
      deviation.explains = [of, in_one = deviation.explains](const Call& call, const Element& element) {
        const auto [index, within] = of->locate(call, element);
        return in_one(of->matrix_of(call, index).call(), within);
      };
    }
  }
  batched.conflict = [of](const Params& params) {
    if (!params.on("batched") && params["batch"] != 1)
      return text("batch={} needs batched=1", params["batch"]);
    return of->plain.conflict_in(Params(of->plain, params));
  };
  batched.fit = [](Params& params) {
    if (!params.on("batched")) params.set("batch", 1);
  };
  batched.tensors = [of](const Params& params) { return of->tensors(params); };
  batched.axes = [of](const Params& params) {
    Axes axes = of->plain.axes(Params(of->plain, params));
    if (params.on("batched")) axes.insert(axes.begin(), {"batch", 1, true});
    return axes;
  };
  batched.draw_extents = [of](const Space& space, Params& params, Choices& choices) {
    draw_few_matrices(of->plain, space, params, choices);
  };
  if (op.draw_inputs) batched.draw_inputs = std::bind_front(&Batches::draw_inputs, of);
  batched.probing = nullptr;
  batched.cost = [of](const Params& params) {
    return params["batch"] * std::max(cost_of(Params(of->plain, params)), kLeastMatrixCost);
  };
  batched.expect = [of](const Call& call, Expectations& want) { of->expect(call, want); };
  batched.explain = [of](const Call& call, const Element& element) { return of->explain(call, element); };

  op.extended = std::make_shared<const Op>(std::move(batched));
  return op;
}

}  // namespace lastbit
