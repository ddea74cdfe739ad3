#include "harness/judge/check.h"

#include <algorithm>
#include <deque>

#include "harness/base/text.h"
#include "harness/judge/extra_checks.h"
#include "harness/judge/judge.h"
#include "harness/judge/other_data.h"
#include "harness/judge/same_bits.h"
#include "harness/judge/tally.h"

namespace lastbit {
namespace {

std::uint64_t entropy_of(const Case& test, int64_t repeat) {
  std::uint64_t entropy = hash(hash(test.thread_order, test.params.describe()), repeat);
  for (const auto& [name, input] : test.inputs) {
    const auto bytes = input.bytes().first(std::min<std::size_t>(input.bytes().size(), 256));
    entropy = hash(entropy, std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  }
  return entropy;
}

void examine(const Case& test, const Tensors& outputs, Subject& subject, const CheckOptions& options,
             Verdict& verdict) {
  const Op& op = test.op();
  const std::vector<Params> settings =
      op.extra_calls ? op.extra_calls(test.params, entropy_of(test, options.repeat)) : std::vector<Params>();
  std::deque<Tensors> results;
  std::vector<Call> extra_calls;
  for (const Params& params : settings) {
    Case extra_call = test;
    extra_call.params = params;
    std::optional<Tensors> result = run_once(extra_call, subject, options, kPoisons[0], verdict);
    if (!result) return;
    extra_calls.push_back({params, test.inputs, &results.emplace_back(std::move(*result)), &test.zero_gaps});
  }
  tally_statistics(test.call(&outputs), extra_calls, verdict);
}

Tensor untouched_output(const Case& test, const TensorSpec& spec) {
  return held_before(test, spec).value_or(Tensor(*spec.format, spec.shape));
}

bool has_untouched(const Expectations& want, const Tensors& outputs) {
  return std::ranges::any_of(outputs,
                             [&](const auto& entry) { return want[entry.first].must_be_untouched(); });
}

void add_in_place_hint(const Case& test, Failure& failure) {
  const TensorSpecs specs = test.specs();
  const auto input = std::ranges::find(specs, failure.tensor, &TensorSpec::name);
  const InPlace taken = test.in_place();
  for (const TensorSpec& output : specs) {
    if (output.is_scale || taken.contains(output.name) || !can_share_memory(output, *input)) continue;
    return failure.facts.push_back(
        {"hint", text("if the kernel is meant to write {0} over {1}, say so: --in-place {0}={1}, or "
                      "in_place={{\"{0}\": \"{1}\"}}",
                      output.name, input->name)});
  }
}

void call_and_judge(const Case& test, Subject& subject, const CheckOptions& options, Verdict& verdict,
                    Specials& specials) {
  if (options.baseline != nullptr)
    return require_same_bits(test, *options.baseline, subject, options, verdict);
  const std::optional<Tensors> first = run_once(test, subject, options, kPoisons[0], verdict);
  // A kernel may fail on a call that its user's reference cannot make either. That then throws.
  if (!first && !verdict.failures.empty() && test.op().definition) expectations(test.call());
  if (!first) return;
  if (options.observe) options.observe(*first);
  Expectations want = expectations(test.call(&*first));
  const Returned one{&*first, kPoisons[0]};
  // On the host a stretched call takes long, and its size alone is in question.
  const bool once = !test.zero_gaps.empty() && subject.info().device.empty() && !judge(test, want, one);
  const std::optional<Tensors> second =
      once ? first : run_once(test, subject, options, kPoisons[1], verdict, Launch::plain, &*first);
  if (!second) return;
  const Returned two{&*second, once ? kPoisons[0] : kPoisons[1]};

  for (const TensorSpec& spec : test.specs()) {
    if (!spec.is_scale || !verdict.omitted.contains(spec.name)) continue;
    if (!test.op().definition && !want[spec.name].count_pinned()) continue;
    verdict.refusal =
        text("several values of {0} are legal, so nothing can be judged without {0}", spec.name);
    return;
  }
  tally_outputs(want, *first, verdict);
  std::optional<Failure> failure = judge(test, want, one, two);
  if (!failure) {
    // An expectation may follow the outputs, so it holds for the second call only if they are the same.
    if (*first != *second) want = expectations(test.call(two.outputs));
    if (*first != *second || has_untouched(want, *first)) failure = judge(test, want, two, one);
  }
  if (failure) verdict.failures.push_back(std::move(*failure));
  if (verdict.failures.empty() && test.op().statistics) examine(test, *first, subject, options, verdict);
  if (verdict.passed()) run_extra_checks(test, want, *first, *second, subject, options, verdict);
  if (verdict.passed()) call_with_other_data(test, *first, subject, options, verdict);
  if (verdict.failures.empty()) return;
  for (const auto& [name, output] : *first) specials.add_expected(want[name].codes());
}

// A verdict that the other choice reverses says nothing of what a GPU would do.
void withdraw_if_left_open(const Case& test, Subject& subject, CheckOptions options, Verdict& verdict) {
  if (verdict.trace.left_open.empty() || verdict.refusal) return;
  options.other_choice = true;
  options.observe = {};
  Verdict other;
  Specials specials;
  call_and_judge(test, subject, options, other, specials);
  add_calls(other, verdict);
  if (other.failures.empty() == verdict.failures.empty()) return;
  verdict.failures.clear();
  verdict.refusal = "the verdict depends on " + verdict.trace.left_open;
}

}  // namespace

Verdict check(const Case& test, Subject& subject, const CheckOptions& options) {
  Verdict verdict;
  Specials specials;
  call_and_judge(test, subject, options, verdict, specials);
  withdraw_if_left_open(test, subject, options, verdict);
  if (verdict.failures.empty()) return verdict;
  for (const auto& [name, input] : test.inputs) specials.add_input(input);
  verdict.configs.insert(test.config.named.begin(), test.config.named.end());
  for (Failure& failure : verdict.failures) {
    failure.configs = verdict.configs;
    for (const auto& [list, config] : verdict.configs)
      failure.facts.insert(failure.facts.begin(), {"config", text("{}, of {}", config, list)});
    if (failure.kind == Failure::Kind::input_changed) add_in_place_hint(test, failure);
    if (failure.element && !verdict.suspicion.empty()) {
      std::erase_if(failure.facts, [](const Fact& fact) { return fact.is_guess; });
      failure.facts.push_back({"suspect", verdict.suspicion});
    }
    failure.specials = specials;
    failure.pattern.specials = {specials};
  }
  return verdict;
}

Tensors compute(const Case& test, Subject& subject, const CheckOptions& options) {
  if (subject.info().is_reference) return reference_outputs(test);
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
    fail("on {}, {}: {}", subject.info().label(), failure_of(outcome).headline, outcome.message);
  }
  return outputs;
}

Tensors reference_outputs(const Case& test) {
  Expectations want = expectations(test.call());
  Tensors outputs;
  for (const TensorSpec& spec : test.specs()) {
    if (!spec.is_written()) continue;
    Expected& expected = want[spec.name];
    outputs.emplace(spec.name, expected.must_be_untouched() ? untouched_output(test, spec)
                                                            : std::move(expected).take_codes());
  }
  return outputs;
}

}  // namespace lastbit
