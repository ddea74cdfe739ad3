#include "harness/judge/run_once.h"

#include <algorithm>

#include "harness/base/text.h"
#include "lastbit/trace.h"

namespace lastbit {
namespace {

Failure failure_of(const Damage& damage) {
  return {.kind = damage.inside ? Failure::Kind::input_changed : Failure::Kind::stray_write,
          .tensor = damage.tensor,
          .headline = (damage.inside ? "write to the input " : "write outside ") + damage.tensor,
          .facts = {{"where", damage.where}}};
}

// A busy host, a GPU that another process holds, or an outside signal can look like this.
bool may_be_the_machine(const Outcome& outcome) {
  return outcome.status == Outcome::Status::timeout || outcome.was_killed;
}

}  // namespace

double time_limit(const CheckOptions& options, const Invocation& invocation) {
  constexpr double kSmallCaseBytes = 16e6;
  // An expansion that is much larger than this is made on a device, and does not pass through the host.
  constexpr double kMostSmallCases = 4;
  constexpr double kSmallDeviceBytes = 16e9;
  double size = 1 + static_cast<double>(invocation.arena_bytes) / kSmallCaseBytes;
  for (const LargeTensor& large_tensor : invocation.large_tensors) {
    const double bytes = large_tensor.has_more_elements ? static_cast<double>(large_tensor.bytes) : 0;
    size += std::min(bytes / kSmallCaseBytes, kMostSmallCases) + bytes / kSmallDeviceBytes;
  }
  return options.timeout_seconds * size;
}

Failure failure_of(const Outcome& outcome) {
  // Numbers would only multiply findings.
  std::string symptom = outcome.cause;
  std::erase_if(symptom, [](char c) { return c >= '0' && c <= '9'; });
  const auto make = [&](Failure::Kind kind, const char* headline) {
    return Failure{
        .kind = kind, .symptom = symptom, .headline = headline, .facts = {{"cause", outcome.message}}};
  };
  switch (outcome.status) {
    case Outcome::Status::fault: return make(Failure::Kind::fault, "the device faults");
    case Outcome::Status::crash: return make(Failure::Kind::crash, "the kernel crashes");
    case Outcome::Status::timeout: return make(Failure::Kind::timeout, "the kernel hangs");
    default: return make(Failure::Kind::error, "the kernel fails");
  }
}

void add_calls(const Verdict& aside, Verdict& verdict) {
  verdict.calls += aside.calls;
  verdict.stalls.insert(verdict.stalls.end(), aside.stalls.begin(), aside.stalls.end());
  verdict.ruined_process = aside.ruined_process;
}

std::optional<Tensors> run_once(const Case& test, Subject& subject, const CheckOptions& options,
                                Poison poison, Verdict& verdict, Launch launch, const Tensors* earlier) {
  std::optional<Case> spoilt;
  if (test.op().spoil_unused) test.op().spoil_unused(test.params, spoilt.emplace(test).inputs);
  const Case& given = spoilt ? *spoilt : test;
  Invocation invocation = plan_invocation(given, poison);
  invocation.exact_allocations = options.exact_allocations;
  invocation.launch = launch;
  if (options.other_choice) invocation.schedule |= LB_SCHEDULE_OTHER_CHOICE;
  invocation.config = test.config;
  if (!invocation.large_tensors.empty() && !subject.info().abilities.large_tensors) {
    verdict.refusal = "this subject cannot be given large tensors";
    return std::nullopt;
  }
  ArenaContents contents;
  const auto run = [&] {
    ++verdict.calls;
    return subject.run(
        invocation, time_limit(options, invocation),
        [&](Arena arena) { write_arena(given, invocation, poison, arena); },
        [&](Arena arena) { contents = read_arena(given, invocation, poison, arena); });
  };
  const auto began = std::chrono::steady_clock::now();
  Outcome outcome = run();
  if (may_be_the_machine(outcome)) {
    Stall stall{failure_of(outcome), began, std::chrono::steady_clock::now()};
    outcome = run();
    if (!outcome.ruins_process()) verdict.stalls.push_back(std::move(stall));
  }

  verdict.variants.merge(outcome.variants);
  verdict.other_variants.merge(outcome.other_variants);
  verdict.configs.merge(outcome.configs);
  verdict.remarks.merge(outcome.remarks);
  verdict.caveats.merge(outcome.caveats);
  if (verdict.coverage.empty()) verdict.coverage = std::move(outcome.coverage);
  verdict.trace += outcome.trace;
  verdict.most_blocks = std::max(verdict.most_blocks, outcome.most_blocks);
  verdict.seconds = std::max(verdict.seconds, outcome.seconds);
  verdict.ruined_process = outcome.ruins_process();
  verdict.capture_failed = outcome.capture_failed;
  if (outcome.status == Outcome::Status::unsupported) {
    verdict.refusal = outcome.message.empty() ? "no reason given" : outcome.message;
    return std::nullopt;
  }
  if (outcome.status != Outcome::Status::ok) {
    verdict.failures.push_back(failure_of(outcome));
    return std::nullopt;
  }
  if (!outcome.message.empty()) verdict.suspicion = outcome.message;
  for (const auto& [tensor, where] : outcome.stray_writes) contents.damage.push_back({tensor, false, where});
  for (const Damage& damage : contents.damage) {
    Failure failure = failure_of(damage);
    if (verdict.find(failure.signature()) == nullptr) verdict.failures.push_back(std::move(failure));
  }
  for (const std::string& name : outcome.omitted) {
    if (!contents.outputs.contains(name))
      fail("the kernel leaves out '{}', which is not an output of this call", name);
  }
  if (!outcome.omitted.empty() && outcome.omitted.size() == contents.outputs.size()) {
    verdict.refusal = "it leaves out every output";
    return std::nullopt;
  }
  if (!outcome.omitted.empty()) {
    // Expectations of the other outputs may read these, so the reference's stand in.
    const bool known = earlier != nullptr && outcome.omitted == verdict.omitted;
    const Tensors computed = known ? Tensors() : reference_outputs(test);
    const Tensors& stand_ins = known ? *earlier : computed;
    for (const std::string& name : outcome.omitted) contents.outputs.at(name) = stand_ins.at(name);
    verdict.omitted.merge(outcome.omitted);
  }
  return std::move(contents.outputs);
}

}  // namespace lastbit
