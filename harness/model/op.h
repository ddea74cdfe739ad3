// All that the harness knows about an op. It is data: properties/ holds one description an op.
#pragma once

#include <functional>
#include <memory>

#include "harness/base/random.h"
#include "harness/model/expectations.h"
#include "harness/model/param.h"
#include "harness/model/tensor.h"
#include "harness/model/zero_gaps.h"

namespace lastbit {

struct Definition;
struct Probing;
struct Space;

// Sets every element of an input.
using Fill = std::function<void(Tensor&, Rng&)>;
// Rewrites inputs that have been drawn one by one.
using JointFill = std::function<void(const Params&, Tensors& inputs, Rng&)>;

enum class Role { input, output, in_out };

struct TensorSpec {
  std::string name;
  Role role;
  const Format* format;
  Shape shape;

  // Inputs: patterns that aim at this op's edges, drawn beside the generic ones.
  std::vector<Fill> fills = {};
  // Inputs: realistic data for benchmarks, where normal values are not.
  Fill typical = {};

  // Outputs: scales are judged before the data that they scale, since a wrong scale explains its block.
  bool is_scale = false;
  bool nan_bits_matter = false;
  // Outputs: whether an element belongs to a last, short block.
  std::function<bool(int64_t row, int64_t col)> in_short_block = {};
  // Outputs: the elements that share a scale or a tile. A map of wrong elements shows their boundaries.
  Shape block = Shape::of(1, 1);

  // Inputs: moves any code into what the op is defined on, where that is not every code.
  std::function<Code(Code)> confine = {};

  // The extent that each dimension equals, or "" for one that equals none. Empty if none does.
  std::vector<std::string> dims = {};
  // Files and arrays may also hold it in one dimension, a row after a row.
  bool may_be_flat = false;
  // It has one element, and Python sees it with no dimension.
  bool is_scalar = false;
  // Inputs whose elements go together, as a permutation's do: this alone draws it, and nothing patches it.
  Fill own_draw = {};
  // With `own_draw`: makes a cropped or edited tensor legal again, and leaves a legal one alone. Without it,
  // the tensor is never edited, and is drawn again when its shape changes.
  std::function<void(Tensor&)> mend = {};

  bool is_read() const { return role != Role::output; }
  bool is_written() const { return role != Role::input; }
};

using TensorSpecs = std::vector<TensorSpec>;

// `spec` with these `dims`.
TensorSpec along(std::vector<std::string> dims, TensorSpec spec);

struct Call {
  const Params& params;
  const Tensors& inputs;
  // What the kernel returned, for expectations that follow it. Null when only the reference's codes are asked
  // for.
  const Tensors* outputs = nullptr;
  const ZeroGaps* zero_gaps = nullptr;

  // Where an index of these tensors is in the call that the kernel saw, for results that follow their place.
  int64_t position(std::string_view extent, int64_t index) const {
    return zero_gaps == nullptr ? index : zero_gaps->position(extent, index);
  }

  const Tensor& operator[](const std::string& name) const { return inputs.at(name); }
};

// One labelled line of a finding.
struct Fact {
  std::string label;
  std::string text;
  bool is_detail = false;    // Left out of the text, unless that is verbose.
  bool is_guess = false;     // At the cause. It gives way to what the subject itself suspects.
  bool comes_first = false;  // Ahead of the case.
};

struct Element {
  std::string tensor;
  int64_t line;
  int64_t col;
};

// A way in which the library behind a preset is known to differ from the op.
struct Deviation {
  std::string text;
  std::function<bool(const Call&, const Element&)> explains;  // Whether it accounts for this wrong element.
};

// A count of independent trials among an output's random choices, and the share of hits that is due.
struct Statistic {
  std::string tensor;
  std::string symptom;   // Tells apart faults that are unlikely to be one bug.
  std::string headline;  // Of the finding, if the share is wrong.
  std::string hit;       // "elements are kept"
  double least_share;
  double most_share;
  int64_t trials = 0;
  int64_t hits = 0;
  // Set if the choices follow from this number, so that counts with other numbers may be added to it.
  std::optional<std::uint64_t> source = {};
};

struct Preset {
  std::string name;
  std::vector<std::string> settings;  // NAME=VALUE
  std::string help;                   // The release that it describes, and how we know.
  std::vector<Deviation> deviations = {};
};

// A parameter in which libraries differ, and which a kernel may have built in. `identify` finds its value, so
// no value may change a tensor's shape or the size of its elements.
struct Convention {
  std::string param;
  // The candidates. For a choice they default to all, and a call with an unlisted one is taken at its word.
  std::vector<std::string> values = {};
  std::string otherwise = {};  // A value that accepts whatever the others do, and more.
};

// Narrower arithmetic than the op expects, which a kernel's author may admit by name.
struct Allowance {
  std::string name;
  std::string argument;  // What to write to admit it.
  std::string help;      // Completes "if the kernel is meant to".
  std::function<void(const Call&, Expectations&)> expect;
};

struct Op {
  std::string name;
  std::string help;
  std::vector<Param> params;
  std::vector<Preset> presets = {};
  std::vector<Convention> conventions = {};

  // Why these values cannot go together, or empty. Prefer making every combination legal.
  std::function<std::string(const Params&)> conflict = {};
  // Moves extents to near ones that go together, where `Param::multiple_of` cannot say it: one count of heads
  // divides another. It must leave legal values alone.
  std::function<void(Params&)> fit = {};

  // The main input comes first, and outputs are in their public order. An optional input is listed when the
  // switch of its name is on.
  std::function<TensorSpecs(const Params&)> tensors;
  // How a call falls into parts, for the large tier and for comparing a row alone with a row among many.
  std::function<Axes(const Params&)> axes = {};
  // Settings, as NAME=VALUE, under which one result depends on the whole input. A few such cases are drawn
  // far larger than the rest, since a reduction in stages has limits that only they reach.
  std::vector<std::string> whole_reduction = {};

  // Sets every extent of a drawn case, where one budget of elements for their product does not suit. The
  // harness then moves them into the space.
  std::function<void(const Space&, Params&, Choices&)> draw_extents = {};
  // The work of judging a call, as the elements of an elementwise op that takes as long. By default, those of
  // the main input.
  std::function<int64_t(const Params&)> cost = {};
  // Patterns across inputs, such as products that cancel. Half of the drawn cases get one.
  std::vector<JointFill> joint_fills = {};

  // The parameter that names the main input's format, if any does.
  std::string format_param = "dtype";
  // Sets the extents from given inputs. By default they follow from the inputs' `dims`.
  // `read` loads an input, for a shape that follows from a small input's values.
  using ReadInput = std::function<Tensor(const std::string& name)>;
  std::function<void(const std::map<std::string, Shape>&, const ReadInput& read, Params&)> extents_from = {};

  std::function<void(const Call&, Expectations&)> expect;

  // What a reader needs to see why an output element should be what it should: its input, its block's scale.
  std::function<std::vector<Fact>(const Call&, const Element&)> explain;

  // For random choices, which no single element shows. Once every element has passed, the subject is called
  // again on the same inputs with each of the `extra_calls`, which must keep the tensors as they are, and
  // `statistics` counts in all the outputs. `entropy` differs from case to case. Where a wrong share in one
  // statistic would skew others, it comes first.
  std::function<std::vector<Params>(const Params&, std::uint64_t entropy)> extra_calls = {};
  std::function<std::vector<Statistic>(const Call&, std::span<const Call> extra_calls)> statistics = {};

  // The same op with more parameters, `extended_by` among them. It stands in wherever that one is named, so
  // that other calls, their kernels and their saved cases never meet the additions.
  std::string extended_by = {};
  std::shared_ptr<const Op> extended = {};

  // Set for a user's own op. Every value of its parameters is drawn, and its saved cases carry this.
  std::shared_ptr<const Definition> definition = {};
  // Those that are not admitted yet. A finding that one explains says so.
  std::vector<Allowance> allowances = {};
  // Overwrites the elements that a call does not use, in the copy of the inputs that a kernel gets.
  std::function<void(const Params&, Tensors& inputs)> spoil_unused = {};

  // Draws all inputs together, from zero bits and with no patches, so that a large case can be cheap to draw
  // and to judge. False leaves the case to the inputs' own fills.
  std::function<bool(const Params&, Tensors& inputs, Rng&)> draw_inputs = {};
  // How `identify` reads what no list of `conventions` could hold (probing.h).
  std::shared_ptr<const Probing> probing = {};

  const Op& taking(const std::vector<std::string>& param_names) const;

  std::optional<std::size_t> find(std::string_view param_name) const;
  std::size_t index_of(std::string_view param_name) const;  // Throws, naming the op's parameters.
  const Param& param(std::string_view param_name) const { return params[index_of(param_name)]; }
  std::vector<std::size_t> extents() const;             // Their positions in `params`, outermost first.
  std::string conflict_in(const Params& values) const;  // By `conflict`, `multiple_of` or `fit`.
};

using Ops = std::span<const Op>;

// Throws, naming the ops that there are.
const Op& find_op(Ops ops, std::string_view name);

int64_t cost_of(const Params& params);

// The extents in which a kernel tiles a call, outermost first: those of the main input's last two dimensions,
// and those that only another matrix has.
std::vector<std::string> tiled_extents(const Params& params);

// Runs the op's `expect`.
Expectations expectations(const Call& call);

// "x[3, 4] = 0x3f80 (1)"
std::string describe_element(const Tensors& tensors, const Element& element);

}  // namespace lastbit
