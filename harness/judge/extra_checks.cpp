#include "harness/judge/extra_checks.h"

#include "harness/base/text.h"
#include "harness/judge/judge.h"
#include "harness/model/crop.h"
#include "harness/model/legal_inputs.h"

namespace lastbit {
namespace {

// Races that need every multiprocessor busy are rare, so a case this large is repeated.
constexpr int64_t kFillsADevice = 1 << 21;
constexpr int kRepeats = 4;

// The line of a larger tensor that holds this line of its first part.
int64_t line_in(const Shape& whole, const Shape& part, int64_t line) {
  if (whole.rank > 3) return whole.line_of(part.index_of(line, 0));
  return line / part.rows * whole.rows + line % part.rows;
}

// Nothing is known of a user's op, so a promise about batches is taken to mean its first dimension.
Axes batch_axes(const Case& test) {
  if (test.op().axes) return test.op().axes(test.params);
  const TensorSpec main = test.specs().front();
  if (!test.op().definition || main.dims.size() < 2 || main.dims.front().empty()) return {};
  return {{main.dims.front(), 1, true}};
}

// The case's first row, or the fewest rows that are a problem of their own.
Case first_part(const Case& test) {
  Case part{test.params, {}, test.layouts, test.thread_order, {}, test.config};
  for (const Axis& axis : batch_axes(test)) {
    if (axis.is_batch) part.params.set(axis.extent, std::min(axis.step, test.params[axis.extent]));
  }
  if (part.params == test.params || !test.op().conflict_in(part.params).empty()) return test;
  for (const TensorSpec& spec : part.specs()) {
    if (spec.is_read()) part.inputs.emplace(spec.name, cropped(test.inputs.at(spec.name), spec.shape));
  }
  // An index that had to be mended would make it another problem.
  return kept_legal(test, part) == part ? part : test;
}

class ExtraChecks {
 public:
  ExtraChecks(const Case& test, const Expectations& want, const Tensors& first, Subject& subject,
              const CheckOptions& options, Verdict& verdict)
      : test_(test),
        want_(want),
        first_(first),
        subject_(subject),
        abilities_(subject.info().abilities),
        options_(options),
        verdict_(verdict) {}

  void compare_repeat(const Tensors& again) {
    for (const auto& [name, output] : again) {
      const std::optional<Element> element = first_difference(name, output);
      if (!element) continue;
      if (!abilities_.repeatable && !abilities_.batch_invariant) {
        verdict_.remarks.insert("gave other bits when repeated, within what the op allows");
        return;
      }
      return add_variation(*element, "repeats", "varies between repeats", {"first", "again"}, again);
    }
  }

  void compare_alone() {
    if (!abilities_.batch_invariant || !test_.zero_gaps.empty()) return;
    const Case part = first_part(test_);
    if (part.params == test_.params) return;
    Verdict aside;
    const std::optional<Tensors> alone = run_once(part, subject_, options_, kPoisons[0], aside);
    add_calls(aside, verdict_);
    for (Failure& failure : aside.failures) {
      failure.facts.push_back(
          {"alone", "this is in a further call, on the first " + part.shape().describe()});
      verdict_.failures.push_back(std::move(failure));
    }
    if (!alone || !verdict_.failures.empty()) return;
    verdict_.remarks.insert("had the first row also computed alone");
    for (const auto& [name, output] : *alone) {
      // One that keeps its shape is a sum or a maximum over all rows.
      if (output.shape() == first_.at(name).shape() || verdict_.omitted.contains(name)) continue;
      if (const std::optional<Element> element = first_difference(name, output))
        return add_variation(*element, "batch", "varies with the number of rows", {"together", "alone"},
                             *alone);
    }
  }

  void repeat_if_large() {
    if (test_.shape().elements() < kFillsADevice) return;
    for (int i = 0; i < kRepeats && verdict_.failures.empty(); ++i) {
      const int64_t earlier_calls = verdict_.calls;
      Verdict aside;
      const std::optional<Tensors> again = call_again(Launch::plain, aside);
      for (Failure& failure : aside.failures) {
        failure.facts.push_back(
            {.label = "unstable",
             .text = text("{} calls before this one were right: suspect a race", earlier_calls),
             .is_guess = true});
        verdict_.failures.push_back(std::move(failure));
      }
      if (again && verdict_.failures.empty()) compare_repeat(*again);
    }
    verdict_.remarks.insert(text("filled the device, and ran {} more times", kRepeats));
  }

  // The surest sign is reported: a failed capture, then a wrong stream, which also spoils a replay.
  void check_launches() {
    Verdict captured;
    std::optional<Failure> in_graph;
    if (abilities_.graphs) {
      in_graph = launch(Launch::graph, "also ran captured in a graph, on new inputs", captured);
    } else {
      verdict_.remarks.insert("went without graph capture, which the subject or its device declines");
    }
    if (in_graph && captured.capture_failed) {
      return add_launch_failure(
          std::move(*in_graph), Failure::Kind::graph, "capture", "the call cannot be captured in a graph",
          "it allocates, synchronizes, or leaves a side stream unjoined. If that is meant, "
          "set LB_SUBJECT_NO_GRAPHS");
    }
    std::optional<Failure> behind_inputs;
    if (!abilities_.late_inputs) {
      verdict_.remarks.insert("went without late inputs, since the device cannot delay a stream");
    } else if (!verdict_.ruined_process) {
      Verdict aside;
      behind_inputs = launch(Launch::late_inputs, "also ran behind late inputs", aside);
    }
    if (behind_inputs) {
      add_launch_failure(
          std::move(*behind_inputs), Failure::Kind::stream, "", "the kernel does not keep to its stream",
          "the call is right on an idle device, and wrong if its inputs are still on their way. "
          "Enqueue all its work on the stream that it is given. A kernel that starts early must run "
          "griddepcontrol.wait before it touches a tensor");
    } else if (in_graph) {
      add_launch_failure(
          std::move(*in_graph), Failure::Kind::graph, "replay", "the call's graph replays wrongly",
          "a plain call is right, so some of its work is outside the graph: on the host, or on "
          "another stream. If that is meant, set LB_SUBJECT_NO_GRAPHS");
    }
  }

 private:
  // Between an output of the first call and `other`, which may be a first part of it.
  std::optional<Element> first_difference(const std::string& name, const Tensor& other) const {
    const Tensor& first = first_.at(name);
    std::optional<Element> element;
    if (other == first || want_[name].must_be_untouched()) return element;
    other.for_each([&](int64_t line, int64_t col) {
      const int64_t own_line = line_in(first.shape(), other.shape(), line);
      const Code one = first.at(own_line, col);
      const Code two = other.at(line, col);
      if (element || one == two || want_[name].is_open(own_line, col)) return;
      if (!is_nan(first.format(), one) || !is_nan(first.format(), two)) element = {name, line, col};
    });
    return element;
  }

  void add_variation(const Element& element, const char* symptom, const char* how,
                     std::pair<const char*, const char*> labels, const Tensors& other) {
    Element in_first = element;
    in_first.line =
        line_in(first_.at(element.tensor).shape(), other.at(element.tensor).shape(), element.line);
    verdict_.failures.push_back(
        {Failure::Kind::varies,
         element.tensor,
         symptom,
         text("{} {}", element.tensor, how),
         {{labels.first, describe_element(first_, in_first)},
          {labels.second, describe_element(other, element)},
          {"promise", "the op allows more than one result, but the subject promises one"}}});
  }

  // Judged, into `aside`.
  std::optional<Tensors> call_again(Launch how, Verdict& aside) {
    std::optional<Tensors> outputs = run_once(test_, subject_, options_, kPoisons[0], aside, how);
    add_calls(aside, verdict_);
    verdict_.seconds = std::max(verdict_.seconds, aside.ruined_process ? 0 : aside.seconds);
    if (!outputs || *outputs == first_) return outputs;
    if (auto failure = judge(test_, expectations(test_.call(&*outputs)), {&*outputs, kPoisons[0]}))
      aside.failures.push_back(std::move(*failure));
    return outputs;
  }

  std::optional<Failure> launch(Launch how, const char* remark, Verdict& aside) {
    call_again(how, aside);
    verdict_.remarks.insert(aside.refusal ? "went without a check of streams or graphs, which was refused"
                                          : remark);
    if (aside.failures.empty()) return std::nullopt;
    return std::move(aside.failures.back());
  }

  // Whatever went wrong, its cause is the launch, so all such problems are one finding.
  void add_launch_failure(Failure seen, Failure::Kind kind, const char* symptom, const char* headline,
                          const char* hint) {
    seen.facts.insert(seen.facts.begin(), {"effect", seen.headline});
    seen.facts.push_back({"hint", hint});
    verdict_.failures.push_back({kind, "", symptom, headline, std::move(seen.facts)});
  }

  const Case& test_;
  const Expectations& want_;
  const Tensors& first_;
  Subject& subject_;
  const Abilities& abilities_;
  const CheckOptions& options_;
  Verdict& verdict_;
};

}  // namespace

void run_extra_checks(const Case& test, const Expectations& want, const Tensors& first, const Tensors& second,
                      Subject& subject, const CheckOptions& options, Verdict& verdict) {
  ExtraChecks checks(test, want, first, subject, options, verdict);
  checks.compare_repeat(second);
  if (verdict.failures.empty()) checks.compare_alone();
  const bool picked = is_picked_for_extra_checks(test) && !subject.info().device.empty();
  if (!picked || !plan_invocation(test, kPoisons[0]).large_tensors.empty()) return;
  if (verdict.failures.empty()) checks.repeat_if_large();
  if (verdict.failures.empty()) checks.check_launches();
}

}  // namespace lastbit
