#include "harness/check.h"

#include <algorithm>
#include <deque>

#include "harness/judge.h"
#include "harness/text.h"

namespace lastbit {
namespace {

double time_limit(const CheckOptions& options, const Invocation& invocation) {
  constexpr double kSmallCaseBytes = 16e6;
  return options.timeout_seconds * (1 + static_cast<double>(invocation.arena_bytes) / kSmallCaseBytes);
}

Problem problem_of(const Outcome& outcome) {
  // The words before a colon name the kind of failure. Numbers in them would only multiply findings.
  std::string symptom = outcome.message.substr(0, outcome.message.find(':'));
  std::erase_if(symptom, [](char c) { return c >= '0' && c <= '9'; });
  const auto make = [&](Problem::Kind kind, const char* headline) {
    return Problem{
        .kind = kind, .symptom = symptom, .headline = headline, .facts = {{"cause", outcome.message}}};
  };
  switch (outcome.status) {
    case Outcome::Status::fault: return make(Problem::Kind::fault, "the device faults");
    case Outcome::Status::crash: return make(Problem::Kind::crash, "the kernel crashes");
    case Outcome::Status::timeout: return make(Problem::Kind::timeout, "the kernel hangs");
    default: return make(Problem::Kind::error, "the kernel fails");
  }
}

Problem problem_of(const Damage& damage) {
  return {.kind = damage.inside ? Problem::Kind::input_changed : Problem::Kind::stray_write,
          .tensor = damage.tensor,
          .headline = (damage.inside ? "write to the input " : "write outside ") + damage.tensor,
          .facts = {{"where", damage.where}}};
}

// Nothing if the subject gave no outputs.
std::optional<Tensors> run_once(const Case& test, Subject& subject, const CheckOptions& options,
                                Poison poison, Verdict& verdict) {
  Invocation invocation = plan_invocation(test, poison);
  invocation.exact_allocations = options.exact_allocations;
  ArenaContents contents;
  Outcome outcome = subject.run(
      invocation, time_limit(options, invocation),
      [&](Arena arena) { write_arena(test, invocation, poison, arena); },
      [&](Arena arena) { contents = read_arena(test, invocation, poison, arena); });

  verdict.variants.merge(outcome.variants);
  if (verdict.coverage.empty()) verdict.coverage = std::move(outcome.coverage);
  verdict.most_blocks = std::max(verdict.most_blocks, outcome.most_blocks);
  verdict.seconds = std::max(verdict.seconds, outcome.seconds);
  verdict.ruined_process = outcome.ruins_process();
  if (outcome.status == Outcome::Status::unsupported) {
    verdict.refusal = outcome.message.empty() ? "no reason given" : outcome.message;
    return std::nullopt;
  }
  if (outcome.status != Outcome::Status::ok) {
    verdict.problems.push_back(problem_of(outcome));
    return std::nullopt;
  }
  for (const Damage& damage : contents.damage) {
    Problem problem = problem_of(damage);
    if (verdict.find(problem.signature()) == nullptr) verdict.problems.push_back(std::move(problem));
  }
  if (!outcome.omitted.empty()) {
    // Expectations of the other outputs may read these, so the reference's stand in.
    const Tensors stand_ins = reference_outputs(test);
    for (const std::string& name : outcome.omitted) contents.outputs.at(name) = stand_ins.at(name);
    verdict.omitted.merge(outcome.omitted);
  }
  return std::move(contents.outputs);
}

void examine(const Case& test, const Tensors& outputs, Subject& subject, const CheckOptions& options,
             Verdict& verdict) {
  const Op& op = test.op();
  const std::vector<Params> settings = op.companions ? op.companions(test.params) : std::vector<Params>();
  std::deque<Tensors> results;
  std::vector<Call> companions;
  for (const Params& params : settings) {
    Case companion = test;
    companion.params = params;
    std::optional<Tensors> result = run_once(companion, subject, options, kPoisons[0], verdict);
    if (!result) return;
    companions.push_back({params, test.inputs, &results.emplace_back(std::move(*result))});
  }
  if (const auto objection = op.examine({test.params, test.inputs, &outputs}, companions)) {
    verdict.problems.push_back({Problem::Kind::improbable, objection->tensor, objection->symptom,
                                objection->headline, objection->facts});
  }
}

Tensor untouched_output(const Case& test, const TensorSpec& spec) {
  return spec.is_read() ? test.inputs.at(spec.name) : Tensor(*spec.format, spec.shape);
}

}  // namespace

Verdict check(const Case& test, Subject& subject, const CheckOptions& options) {
  Verdict verdict;
  const std::optional<Tensors> first = run_once(test, subject, options, kPoisons[0], verdict);
  if (!first) return verdict;
  if (options.observe) options.observe(*first);
  const std::optional<Tensors> second = run_once(test, subject, options, kPoisons[1], verdict);
  if (!second) return verdict;

  const Returned one{&*first, kPoisons[0]};
  const Returned two{&*second, kPoisons[1]};
  Want want = expectations({test.params, test.inputs, one.outputs});
  for (const auto& [name, output] : *first) {
    if (verdict.omitted.contains(name)) continue;
    verdict.output_elements += output.shape().elements();
    verdict.open_elements += want[name].count_open();
    if (const auto pinned = want[name].count_pinned())
      verdict.tightness[name] = {output.shape().elements(), *pinned};
  }
  std::optional<Problem> problem = judge(test, want, one, two);
  if (!problem) {
    // An expectation may follow the outputs, so it holds for the second call only if they are the same.
    if (*first != *second) want = expectations({test.params, test.inputs, two.outputs});
    problem = judge(test, want, two, one);
  }
  if (problem) verdict.problems.push_back(std::move(*problem));
  if (verdict.problems.empty() && test.op().examine) examine(test, *first, subject, options, verdict);
  return verdict;
}

Tensors compute(const Case& test, Subject& subject, const CheckOptions& options) {
  Invocation invocation = plan_invocation(test, Poison::ones);
  const TensorSpecs specs = test.specs();
  Tensors outputs;
  const auto prepare = [&](Arena arena) {
    write_arena(test, invocation, Poison::ones, arena);
    // The results go to the user, so an output that the call leaves alone is zero and not poison.
    for (std::size_t i = 0; i < specs.size(); ++i) {
      if (!specs[i].is_read()) write_tensor(untouched_output(test, specs[i]), invocation.tensors[i], arena);
    }
  };
  const Outcome outcome = subject.run(invocation, time_limit(options, invocation), prepare, [&](Arena arena) {
    outputs = read_arena(test, invocation, Poison::ones, arena).outputs;
  });
  if (outcome.status == Outcome::Status::unsupported) {
    fail("{} does not take this call: {}", subject.info().label(), outcome.message);
  }
  if (outcome.status != Outcome::Status::ok) {
    fail("on {}, {}: {}", subject.info().label(), problem_of(outcome).headline, outcome.message);
  }
  return outputs;
}

Tensors reference_outputs(const Case& test) {
  const Want want = expectations(test.call());
  Tensors outputs;
  for (const TensorSpec& spec : test.specs()) {
    if (!spec.is_written()) continue;
    const Expected& expected = want[spec.name];
    outputs.emplace(spec.name,
                    expected.must_be_untouched() ? untouched_output(test, spec) : expected.codes());
  }
  return outputs;
}

}  // namespace lastbit
