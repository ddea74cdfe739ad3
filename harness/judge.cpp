#include "harness/judge.h"

#include <algorithm>

#include "harness/text.h"
#include "harness/wrong_map.h"

namespace lastbit {
namespace {

std::string symptom_of(const Format& format, Code expected, Code actual) {
  if (is_nan(format, expected) || is_nan(format, actual)) return "nan";
  return std::abs(ordinal(format, actual) - ordinal(format, expected)) <= 1 ? "near" : "far";
}

std::optional<Problem> judge_untouched(const Case& test, const TensorSpec& spec, Returned returned) {
  const Tensor& got = returned.outputs->at(spec.name);
  std::optional<Problem> problem;
  got.for_each([&](int64_t line, int64_t col) {
    const Code before =
        spec.is_read() ? test.inputs.at(spec.name).at(line, col) : poison_code(*spec.format, returned.poison);
    if (problem || got.at(line, col) == before) return;
    problem = {.kind = Problem::Kind::stray_write,
               .tensor = spec.name,
               .headline = text("{} is written by a call that must leave it alone", spec.name),
               .facts = {{"element", describe_element(*returned.outputs, {spec.name, line, col})}}};
  });
  return problem;
}

std::optional<Problem> judge_spare_nibbles(const TensorSpec& spec, const Tensor& got) {
  for (int64_t line = 0; got.has_spare_nibble() && line < spec.shape.lines(); ++line) {
    const std::uint8_t byte = got.row(line).back();
    if (byte >> 4 == 0) continue;
    return Problem{
        .kind = Problem::Kind::wrong_value,
        .tensor = spec.name,
        .symptom = "spare",
        .headline = text("the spare bits of {} are not zero", spec.name),
        .facts = {{"where",
                   text("row {} has an odd number of elements and ends in the byte 0x{:02x}", line, byte)}}};
  }
  return std::nullopt;
}

Problem describe_wrong(const Case& test, const TensorSpec& spec, const Expected& expected, Returned returned,
                       const Element& element, bool unwritten) {
  const Code actual = returned.outputs->at(spec.name).at(element.line, element.col);
  Problem problem{
      .kind = unwritten ? Problem::Kind::unwritten : Problem::Kind::wrong_value,
      .tensor = spec.name,
      .symptom =
          unwritten ? "" : symptom_of(*spec.format, expected.codes().at(element.line, element.col), actual),
      .headline =
          unwritten ? text("part of {} is never written", spec.name) : text("wrong value in {}", spec.name),
      .facts = {{"element", spec.name + spec.shape.describe_index(element.line, element.col)},
                {"expected", expected.describe(element.line, element.col)},
                {"actual", describe_code(*spec.format, actual) +
                               (unwritten ? ", the poison that it held before" : "")}},
      .pattern = Pattern(spec),
      .element = element,
  };
  const std::vector<Fact> context = test.op().explain(test.call(returned.outputs), element);
  // The first fact of an explanation is the input, which reads best ahead of the expected value.
  if (!context.empty()) {
    problem.facts.insert(problem.facts.begin() + 1, context.front());
    problem.facts.insert(problem.facts.end(), context.begin() + 1, context.end());
  }
  return problem;
}

std::optional<Problem> judge_output(const Case& test, const TensorSpec& spec, const Expected& expected,
                                    Returned returned, std::optional<Returned> other) {
  if (expected.must_be_untouched()) return judge_untouched(test, spec, returned);
  const Tensor& got = returned.outputs->at(spec.name);
  if (got == expected.codes()) return std::nullopt;

  const Tensor* again = other && !spec.is_read() ? &other->outputs->at(spec.name) : nullptr;
  std::optional<Problem> problem;
  std::optional<WrongMapper> mapper;
  got.for_each([&](int64_t line, int64_t col) {
    const Code code = got.at(line, col);
    if (expected.accepts(line, col, code)) return;
    const bool unwritten = again != nullptr && code == poison_code(*spec.format, returned.poison) &&
                           again->at(line, col) == poison_code(*spec.format, other->poison);
    const WrongElement wrong{line, col, expected.codes().at(line, col), code};
    if (!problem) {
      problem = describe_wrong(test, spec, expected, returned, {spec.name, line, col}, unwritten);
      mapper.emplace(spec, wrong);
    }
    problem->pattern.add(spec, line, col, wrong.expected, code, unwritten);
    mapper->add(wrong, unwritten);
  });
  if (!problem || !mapper) return judge_spare_nibbles(spec, got);
  problem->pattern.close(spec);
  problem->map = problem->pattern.first_map = problem->pattern.clearest_map = mapper->finish();
  if (again != nullptr && problem->kind == Problem::Kind::wrong_value && *again != got) {
    problem->facts.push_back({"unstable",
                              "a second call, with other bytes around the tensors and another thread "
                              "order, gave another result: suspect a stray read or a race"});
  }
  return problem;
}

}  // namespace

std::optional<Problem> judge(const Case& test, const Want& want, Returned returned,
                             std::optional<Returned> other) {
  TensorSpecs specs = test.specs();
  std::ranges::stable_partition(specs, &TensorSpec::is_scale);
  for (const TensorSpec& spec : specs) {
    if (!spec.is_written()) continue;
    if (auto problem = judge_output(test, spec, want[spec.name], returned, other)) return problem;
  }
  return std::nullopt;
}

}  // namespace lastbit
