#include "harness/judge/judge.h"

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "harness/judge/wrong_map.h"

namespace lastbit {
namespace {

// Whether the element's input lies midway between the two codes, once it is divided by a power of two or by
// the scale of its block.
class Ties {
 public:
  Ties(const Case& test, const TensorSpec& output, const Tensors& outputs) : output_(output) {
    const TensorSpecs specs = test.specs();
    if (specs.front().shape == output.shape) input_ = &test.inputs.at(specs.front().name);
    const Shape blocks = Shape::of(ceil_div(output.shape.lines(), std::max<int64_t>(output.block.rows, 1)),
                                   ceil_div(output.shape.cols, std::max<int64_t>(output.block.cols, 1)));
    for (const TensorSpec& spec : specs) {
      if (spec.is_scale && spec.is_written() && spec.shape == blocks) scales_ = &outputs.at(spec.name);
    }
  }

  bool has(const WrongElement& element) const {
    if (input_ == nullptr) return false;
    const double middle =
        (decode(*output_.format, element.expected) + decode(*output_.format, element.actual)) / 2;
    const double ratio = input_->value(element.line, element.col) / middle;
    int exponent = 0;
    if (std::frexp(ratio, &exponent) == 0.5) return true;
    if (scales_ == nullptr) return false;
    // The kernel's quotient is an f32, and may be a tie where the true one is a rounding away.
    const double scale = scales_->value(element.line / output_.block.rows, element.col / output_.block.cols);
    return std::abs(ratio / scale - 1) < 0x1p-22;
  }

 private:
  const TensorSpec& output_;
  const Tensor* input_ = nullptr;
  const Tensor* scales_ = nullptr;
};

std::optional<Failure> judge_untouched(const Case& test, const TensorSpec& spec, Returned returned) {
  const Tensor& got = returned.outputs->at(spec.name);
  const std::optional<Tensor> held = held_before(test, spec);
  std::optional<Failure> failure;
  got.for_each([&](int64_t line, int64_t col) {
    const Code before = held ? held->at(line, col) : poison_code(*spec.format, returned.poison);
    if (failure || got.at(line, col) == before) return;
    failure = {.kind = Failure::Kind::stray_write,
               .tensor = spec.name,
               .headline = text("{} is written by a call that must leave it alone", spec.name),
               .facts = {{"element", describe_element(*returned.outputs, {spec.name, line, col})}}};
  });
  return failure;
}

std::optional<Failure> judge_spare_nibbles(const TensorSpec& spec, const Tensor& got) {
  for (int64_t line = 0; got.has_spare_nibble() && line < spec.shape.lines(); ++line) {
    const std::uint8_t byte = got.row(line).back();
    if (byte >> 4 == 0) continue;
    return Failure{
        .kind = Failure::Kind::wrong_value,
        .tensor = spec.name,
        .symptom = "spare",
        .headline = text("the spare bits of {} are not zero", spec.name),
        .facts = {{"where",
                   text("row {} has an odd number of elements and ends in the byte 0x{:02x}", line, byte)}}};
  }
  return std::nullopt;
}

// An int64 or a bool has more bits than its code, and they must be right too.
std::optional<Failure> judge_stray_values(const TensorSpec& spec, const Expected& expected,
                                          const Tensor& got) {
  std::optional<Failure> failure;
  if (spec.format->code_bits == spec.format->storage_bits) return failure;
  got.for_each([&](int64_t line, int64_t col) {
    const std::optional<int64_t> value = got.stray_value(line, col);
    if (failure || !value || expected.is_open(line, col)) return;
    failure = {.kind = Failure::Kind::wrong_value,
               .tensor = spec.name,
               .symptom = "spare",
               .headline = text("wrong value in {}", spec.name),
               .facts = {{"element", spec.name + spec.shape.describe_index(line, col)},
                         {"expected", expected.describe(line, col)},
                         {"actual", text("0x{:x} ({})", static_cast<std::uint64_t>(*value), *value)}}};
  });
  return failure;
}

Failure describe_wrong(const Case& test, const TensorSpec& spec, const Expected& expected, Returned returned,
                       const Element& element, Severity severity) {
  constexpr std::array kSymptoms{"near", "far", "nan", ""};
  const bool unwritten = severity == Severity::unwritten;
  const Code actual = returned.outputs->at(spec.name).at(element.line, element.col);
  Failure failure{
      .kind = unwritten ? Failure::Kind::unwritten : Failure::Kind::wrong_value,
      .tensor = spec.name,
      .symptom = kSymptoms[static_cast<int>(severity)],
      .headline =
          unwritten ? text("part of {} is never written", spec.name) : text("wrong value in {}", spec.name),
      .facts = {{"element", spec.name + spec.shape.describe_index(element.line, element.col)},
                {"expected", expected.describe(element.line, element.col)},
                {"actual", describe_code(*spec.format, actual) +
                               (unwritten ? ", the poison that it held before" : "")}},
      .element = element,
      .severity = severity,
  };
  if (const Code own = expected.codes().at(element.line, element.col);
      test.op().definition && failure.facts[1].text != describe_code(*spec.format, own))
    failure.facts.insert(failure.facts.begin() + 2, {"reference", describe_code(*spec.format, own)});
  const std::vector<Fact> context = test.op().explain(test.call(returned.outputs), element);
  // The first fact of an explanation is the input, which reads best ahead of the expected value.
  if (!context.empty()) {
    failure.facts.insert(failure.facts.begin() + 1, context.front());
    failure.facts.insert(failure.facts.end(), context.begin() + 1, context.end());
  }
  return failure;
}

// Open elements may differ, and so may results that are both accepted, or both NaN.
bool differs(const Expected& expected, const Tensor& one, const Tensor& other) {
  bool found = false;
  one.for_each([&](int64_t line, int64_t col) {
    const Code a = one.at(line, col);
    const Code b = other.at(line, col);
    found |= a != b && !(is_nan(one.format(), a) && is_nan(one.format(), b)) &&
             !(expected.accepts(line, col, a) && expected.accepts(line, col, b));
  });
  return found;
}

}  // namespace

std::optional<Failure> judge_output(const Case& test, const TensorSpec& spec, const Expected& expected,
                                    Returned returned, std::optional<Returned> other) {
  if (expected.must_be_untouched()) return judge_untouched(test, spec, returned);
  const Tensor& got = returned.outputs->at(spec.name);
  if (got == expected.codes()) return std::nullopt;

  const Tensor* again = other && !spec.is_read() ? &other->outputs->at(spec.name) : nullptr;
  const Ties ties(test, spec, *returned.outputs);
  Pattern pattern(spec);
  std::optional<WrongMapper> mapper;
  WrongElement worst{};
  Severity worst_severity{};
  got.for_each([&](int64_t line, int64_t col) {
    const Code code = got.at(line, col);
    if (expected.accepts(line, col, code)) return;
    const bool unwritten = again != nullptr && code == poison_code(*spec.format, returned.poison) &&
                           again->at(line, col) == poison_code(*spec.format, other->poison);
    const WrongElement wrong{line, col, expected.codes().at(line, col), code};
    const Severity severity =
        unwritten ? Severity::unwritten : severity_of(*spec.format, wrong.expected, code);
    if (!mapper || severity > worst_severity) std::tie(worst, worst_severity) = std::pair(wrong, severity);
    if (!mapper) mapper.emplace(spec);
    pattern.add(spec, wrong, severity, severity == Severity::near && ties.has(wrong));
    mapper->add(wrong, severity);
  });
  if (!mapper)
    return got.has_spare_nibble() ? judge_spare_nibbles(spec, got) : judge_stray_values(spec, expected, got);
  Failure failure =
      describe_wrong(test, spec, expected, returned, {spec.name, worst.line, worst.col}, worst_severity);
  pattern.close(spec);
  failure.map = pattern.first_map = pattern.clearest_map = mapper->finish(worst);
  failure.pattern = std::move(pattern);
  if (again != nullptr && failure.kind == Failure::Kind::wrong_value && differs(expected, got, *again)) {
    failure.facts.push_back({.label = "unstable",
                             .text = "a second call, with other bytes around the tensors and another thread "
                                     "order, gave another result: suspect a stray read or a race",
                             .is_guess = true});
  }
  return failure;
}

std::optional<Failure> judge_objections(const Expectations& want) {
  if (want.objections().empty()) return std::nullopt;
  const std::vector<std::string> lines = split(want.objections().front(), '\n');
  Failure failure{.kind = Failure::Kind::wrong_value,
                  .symptom = lines.front(),
                  .headline = "the outputs break a requirement: " + lines.front()};
  // Numbers would only multiply findings.
  std::erase_if(failure.symptom, [](char c) { return c >= '0' && c <= '9'; });
  for (const std::string& line : std::span(lines).subspan(1)) failure.facts.push_back({"where", line});
  return failure;
}

std::optional<Failure> judge(const Case& test, const Expectations& want, Returned returned,
                             std::optional<Returned> other) {
  if (auto failure = judge_objections(want)) return failure;
  TensorSpecs specs = test.specs();
  std::ranges::stable_partition(specs, &TensorSpec::is_scale);
  for (const TensorSpec& spec : specs) {
    if (!spec.is_written()) continue;
    if (auto failure = judge_output(test, spec, want[spec.name], returned, other)) return failure;
  }
  return std::nullopt;
}

}  // namespace lastbit
