#include "harness/dump.h"

#include <algorithm>
#include <filesystem>

#include "harness/halve.h"
#include "harness/identify_remark.h"
#include "harness/judge.h"
#include "harness/minimize.h"
#include "harness/statistics.h"
#include "harness/stopwatch.h"
#include "harness/text.h"

namespace lastbit {
namespace {

constexpr int64_t kLargestToSave = 1 << 20;

Verdict verdict_on(const Probe& recorded) {
  const Case& test = recorded.test;
  const TensorSpecs specs = test.specs();
  Tensors completed;
  if (!recorded.omitted.empty()) {
    completed = reference_outputs(test);
    for (const auto& [name, output] : recorded.outputs) completed.at(name) = output;
  }
  const Tensors& outputs = recorded.omitted.empty() ? recorded.outputs : completed;
  // Data is judged against the scales that came with it, and the reference's may not be those.
  const bool lacks_scales = std::ranges::any_of(
      specs, [&](const TensorSpec& spec) { return spec.is_scale && recorded.omitted.contains(spec.name); });
  Want want = expectations({test.params, test.inputs, lacks_scales ? nullptr : &outputs});

  Verdict verdict;
  verdict.omitted = recorded.omitted;
  for (const std::string& name : recorded.omitted) completed.at(name) = want[name].codes();
  for (const auto& [name, output] : recorded.outputs) {
    if (want[name].must_be_untouched()) fail("this call must leave {} alone, which a dump cannot show", name);
    verdict.output_elements += output.shape().elements();
    verdict.open_elements += want[name].count_open();
    if (const auto pinned = want[name].count_pinned())
      verdict.tightness[name] = {output.shape().elements(), *pinned};
  }
  if (auto problem = judge(test, want, {&outputs, Poison::ones})) {
    verdict.problems.push_back(std::move(*problem));
  } else if (test.op().statistics) {
    verdict.statistics = test.op().statistics({test.params, test.inputs, &outputs}, {});
    std::erase_if(verdict.statistics,
                  [&](const Statistic& one) { return recorded.omitted.contains(one.tensor); });
    if (auto improbable = judge_statistics(verdict.statistics))
      verdict.problems.push_back(std::move(*improbable));
  }
  return verdict;
}

// No kernel can be asked about a part. So a part counts only if it stands alone: given just its inputs, the
// reference computes what it computed there as part of the whole.
std::optional<Probe> cut(const Probe& whole, const std::function<bool(const Probe&)>& still_wrong) {
  constexpr int64_t kSmallEnough = 32;
  const auto reference_of = [&](const Case& test) {
    Tensors all = reference_outputs(test);
    std::erase_if(all, [&](const auto& entry) { return whole.omitted.contains(entry.first); });
    return all;
  };
  std::optional<Probe> part;
  Tensors reference = reference_of(whole.test);
  bisect(whole.test.params, Space(whole.test.op()), kSmallEnough, [&](const Half& half) {
    const Probe& from = part ? *part : whole;
    std::optional<Tensors> outputs = cropped(from.outputs, half);
    std::optional<Tensors> expected = cropped(reference, half);
    std::optional<Tensors> inputs = cropped(from.test.inputs, half);
    if (!outputs || !expected || !inputs) return false;
    Probe next{{half.params, std::move(*inputs)}, std::move(*outputs), whole.omitted};
    if (!still_wrong(next) || reference_of(next.test) != *expected) return false;
    part = std::move(next);
    reference = std::move(*expected);
    return true;
  });
  return part;
}

std::string conventions_of(const Probe& whole, const Probe& part) {
  if (part.test.shape().elements() > kLargestToSave) return "";
  const Guesser guesser(whole.test.params);
  return other_conventions(guesser, part, [&](const Guess& guess) -> Retrial {
    const auto is_wrong = [&](const Probe& probe) {
      const std::optional<Reread> read = guesser.reread(guess, probe);
      return !read || read->first_wrong();
    };
    if (is_wrong(whole)) return {false, cut(whole, is_wrong).value_or(whole)};
    const Reread read = *guesser.reread(guess, whole);
    return {verdict_on({read.test, read.outputs, whole.omitted}).passed()};
  });
}

// Returns the command that judges the saved dump.
std::string save_beside(const std::string& case_path, const Probe& part, const std::string& program) {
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
  const Probe& whole = dump.recorded;
  const Op& op = whole.test.op();
  SubjectInfo info;
  info.name = "a dump";
  info.variants_by_op[op.name];

  const Stopwatch watch;
  const Verdict verdict = verdict_on(whole);
  Run run(op, info, "read from " + dump.label);
  run.count(whole.test, verdict);
  run.reach = run.reach_of_failures = {};  // A dump does not say where its tensors lay.
  run.notes.emplace_back("only values are judged: a dump shows no stray write, changed input or race");
  run.seconds = watch.seconds();
  campaign.add_run(std::move(run));
  if (verdict.passed()) return;

  const Problem& first = verdict.problems.front();
  const std::string signature = first.signature();
  const std::optional<Probe> part =
      cut(whole, [&](const Probe& next) { return verdict_on(next).find(signature) != nullptr; });
  const Probe& shown = part ? *part : whole;
  Finding finding{op.name,
                  {info.label()},
                  part ? *verdict_on(*part).find(signature) : first,
                  describe_case(shown.test),
                  text("{} ({})", dump.label, whole.test.shape().describe()),
                  "",
                  ""};
  Problem& problem = finding.problem;
  problem.pattern = first.pattern;
  if (first.element) finding.origin += ", first at " + describe_element(whole.outputs, *first.element);
  add_known_deviations(space, shown.test, shown.outputs, problem);
  if (const std::string settings = may_be_convention(first) ? conventions_of(whole, shown) : "";
      !settings.empty())
    problem.facts.push_back(
        {"matches", text("this dump matches `{}`, under which all of it passes", settings)});

  const int64_t elements = shown.test.shape().elements();
  if (elements > kLargestToSave) {
    problem.facts.push_back({"original", "no small part of the dump stands alone, so none is saved"});
  } else {
    problem.facts.push_back(
        {"original", text("{} of the {} of {} remain, unchanged{}", with_commas(elements),
                          counted(whole.test.shape().elements(), "value"), shown.test.specs().front().name,
                          part ? ". No kernel has run on this part alone" : "")});
    campaign.save(shown.test, info, finding);
    if (!finding.path.empty())
      finding.replay_command = save_beside(finding.path, shown, campaign.options().program);
  }
  campaign.report().findings.push_back(std::move(finding));
}

}  // namespace lastbit
