#include "harness/dump/dump.h"

#include <algorithm>
#include <filesystem>

#include "harness/base/stopwatch.h"
#include "harness/base/text.h"
#include "harness/campaign/case_origin.h"
#include "harness/campaign/convention_hint.h"
#include "harness/campaign/pool.h"
#include "harness/dump/dump_judge.h"
#include "harness/dump/dump_nonfinite.h"
#include "harness/dump/dump_parts.h"
#include "harness/shrink/allowance_hint.h"
#include "harness/shrink/minimize.h"

namespace lastbit {
namespace {

constexpr int64_t kLargestToSave = 1 << 20;

std::string conventions_of(const Observation& whole, const Observation& part) {
  if (cost_of(part.test.params) > kLargestToSave) return "";
  const Guesser guesser(whole.test.params);
  return other_conventions(guesser, part, [&](const Guess& guess) -> Retrial {
    const auto is_wrong = [&](const Observation& probe) { return !guesser.explains(guess, probe); };
    if (is_wrong(whole)) return {false, cut(whole, is_wrong).value_or(whole)};
    const Reread read = *guesser.reread(guess, whole);
    return {verdict_on({read.test, read.outputs, whole.omitted}).passed()};
  });
}

// Returns the command that judges the saved dump.
std::string save_beside(const std::string& case_path, const Observation& part, const std::string& program) {
  const auto path_for = [&](const char* extension) {
    const std::string path = std::filesystem::path(case_path).replace_extension(extension);
    return path.starts_with('-') ? "./" + path : path;
  };
  const std::string inputs = path_for(".input.safetensors");
  const std::string outputs = path_for(".got.safetensors");
  write_safetensors(inputs, part.test.specs(), part.test.inputs);
  write_safetensors(outputs, part.test.specs(), part.outputs);
  std::string command =
      text("{} check {} {}", shell_quote(program), part.test.op().name, part.test.params.describe());
  for (const auto& [name, input] : part.test.inputs)
    command += " --input " + shell_quote(text("{0}={1}:{0}", name, inputs));
  return command + " --got " + shell_quote(outputs);
}

}  // namespace

void check_dump(const Dump& dump, const Space& space, Campaign& campaign) {
  const Observation& whole = dump.recorded;
  const Op& op = whole.test.op();
  SubjectInfo info;
  info.name = kDumpName;
  info.variants_by_op[op.name];

  const Stopwatch watch;
  const Expectations want = expectations_of(whole);
  Verdict verdict = verdict_on(whole, want);
  Pool pool;
  pool.add(whole.test, verdict);
  const std::vector<std::string> nonfinite = describe_nonfinite(whole, want);
  Run run(op, info, "read from " + dump.label, Run::Kind::given);
  run.count(whole.test, verdict);
  pool.conclude(run);
  run.edges = run.edges_of_failures = {};  // A dump does not say where its tensors lay.
  run.notes = dump.notes;
  if (verdict.passed()) run.notes.insert(run.notes.end(), nonfinite.begin(), nonfinite.end());
  run.notes.emplace_back("only values are judged: a dump shows no stray write, changed input or race");
  run.seconds = watch.seconds();
  campaign.add_run(std::move(run));
  if (verdict.passed()) return;

  const Failure& first = verdict.failures.front();
  const std::string signature = first.signature();
  const std::optional<Observation> part =
      cut(whole, [&](const Observation& next) { return verdict_on(next).find(signature) != nullptr; });
  const Observation& shown = part ? *part : whole;
  Finding finding{op.name,
                  {info},
                  part ? *verdict_on(*part).find(signature) : first,
                  describe_case(shown.test),
                  text("{} ({})", dump.label, whole.test.shape().describe()),
                  "",
                  ""};
  Failure& failure = finding.failure;
  failure.pattern = first.pattern;
  if (first.element) finding.origin += ", first at " + describe_element(whole.outputs, *first.element);
  if (!nonfinite.empty()) failure.facts.push_back({"nonfinite", join(nonfinite, "\n")});
  for (const Failure& other : std::span(verdict.failures).subspan(1))
    failure.facts.push_back({"also", text("{}; pattern: {}", other.headline, other.pattern.describe())});
  const auto passes = [&](const Op& lenient) {
    Observation again = whole;
    again.test.params = Params(lenient, whole.test.params);
    return verdict_on(again).passed();
  };
  add_allowance_hint(op, passes, 0, failure);
  if (space.preset != nullptr)
    add_known_deviations(space, shown.test, completed(shown.outputs, shown.omitted, expectations_of(shown)),
                         failure);
  if (const std::string settings = may_be_convention(first) ? conventions_of(whole, shown) : "";
      !settings.empty())
    failure.facts.push_back(
        {"matches", text("this dump matches `{}`, under which all of it passes", settings)});

  const int64_t elements = shown.test.shape().elements();
  if (elements > kLargestToSave) {
    failure.facts.push_back({"original", "no small part of the dump stands alone, so none is saved"});
  } else {
    failure.facts.push_back(
        {"original", text("{} of the {} of {} remain, unchanged{}", with_commas(elements),
                          counted(whole.test.shape().elements(), "value"), shown.test.specs().front().name,
                          part ? ". No kernel has run on this part alone" : "")});
    campaign.save(shown.test, info, finding);
    try {
      if (!finding.path.empty() && !op.definition)
        finding.replay_command = save_beside(finding.path, shown, campaign.options().program);
    } catch (const Error& error) {
      failure.facts.push_back({"not saved", error.what()});
    }
  }
  campaign.report().findings.push_back(std::move(finding));
}

}  // namespace lastbit
