#include "harness/report.h"

#include <algorithm>

#include "harness/run_kinds.h"
#include "harness/text.h"

namespace lastbit {
namespace {

std::string describe_data(const std::string& name, const Tensors& inputs) {
  constexpr int64_t kShown = 6;
  const Tensor& tensor = inputs.at(name);
  const int64_t total = tensor.shape().elements();
  if (total == 0) return name + " is empty";
  std::vector<std::string> shown;
  int64_t nonzero = 0;
  tensor.for_each([&](int64_t line, int64_t col) {
    if (tensor.at(line, col) != 0 && ++nonzero <= kShown)
      shown.push_back(describe_element(inputs, {name, line, col}));
  });
  if (nonzero == 0) return text("every bit of {} is 0", name);
  if (nonzero > kShown)
    return text("{} has {}: see the saved case", name, counted(nonzero, "non-zero element"));
  return join(shown) + (nonzero < total ? ", and the rest is 0" : "");
}

}  // namespace

const char* status_name(Status status) {
  return status == Status::passed ? "passed" : status == Status::finding ? "finding" : "not-run";
}

Run::Run(const Op& of, const SubjectInfo& on, std::string cases_from)
    : op(of.name),
      backend(on.label()),
      device(on.device),
      source(std::move(cases_from)),
      variants_not_run(on.variants_by_op.at(of.name)) {}

void Run::count(const Case& test, const Verdict& verdict) {
  if (verdict.refusal && verdict.problems.empty()) {
    constexpr std::size_t kMaxReasons = 8;
    const bool listed = refusals.size() < kMaxReasons || refusals.contains(*verdict.refusal) ||
                        verdict.refusal == kTooLittleMemory;
    ++refusals[listed ? *verdict.refusal : "other reasons"];
    return;
  }
  ++(verdict.passed() ? passed : failed);
  const Shape shape = test.shape();
  input_elements += shape.elements();
  output_elements += verdict.output_elements;
  outputs_not_judged.insert(verdict.omitted.begin(), verdict.omitted.end());
  open_elements += verdict.open_elements;
  for (const auto& [name, share] : verdict.tightness) {
    tightness[name].elements += share.elements;
    tightness[name].pinned += share.pinned;
  }
  for (const std::string& remark : verdict.remarks) ++remarks[remark];
  const TensorSpecs called = test.op().tensors(test.stretch.applied_to(test.params));
  if (called.front().shape.elements() >= largest.elements()) largest = called.front().shape;
  reach.add_geometry(test, called);
  if (!verdict.passed()) reach_of_failures.add_geometry(test, called);
  if (verdict.most_blocks > 0)
    multi_block_cases = multi_block_cases.value_or(0) + (verdict.most_blocks > 1 ? 1 : 0);
  for (const std::string& variant : verdict.variants) {
    variants_run.insert(variant);
    variants_not_run.erase(variant);
  }
}

Run& Run::operator+=(const Run& other) {
  passed += other.passed;
  failed += other.failed;
  for (const auto& [reason, cases] : other.refusals) refusals[reason] += cases;
  known_failures += other.known_failures;
  for (const auto& [remark, cases] : other.remarks) remarks[remark] += cases;
  input_elements += other.input_elements;
  output_elements += other.output_elements;
  open_elements += other.open_elements;
  for (const auto& [name, share] : other.tightness) {
    tightness[name].elements += share.elements;
    tightness[name].pinned += share.pinned;
  }
  if (other.largest.elements() > largest.elements()) largest = other.largest;
  if (other.multi_block_cases) multi_block_cases = multi_block_cases.value_or(0) + *other.multi_block_cases;
  variants_run.insert(other.variants_run.begin(), other.variants_run.end());
  variants_not_run.insert(other.variants_not_run.begin(), other.variants_not_run.end());
  for (const std::string& variant : variants_run) variants_not_run.erase(variant);
  outputs_not_judged.insert(other.outputs_not_judged.begin(), other.outputs_not_judged.end());
  reach += other.reach;
  reach_of_failures += other.reach_of_failures;
  seconds += other.seconds;
  return *this;
}

int64_t Run::refused() const {
  int64_t total = 0;
  for (const auto& [reason, cases] : refusals) total += cases;
  return total;
}

Status Run::status() const {
  if (failed > 0) return Status::finding;
  if (judged_no_element(*this)) return Status::not_run;
  const int64_t judged = passed + known_failures;
  return judged == 0 || refused() > judged || refusals.contains(kTooLittleMemory) ? Status::not_run
                                                                                  : Status::passed;
}

std::vector<Run> sum_by_op(const std::vector<Run>& runs) {
  std::vector<Run> sums;
  for (const Run& run : runs) {
    const auto sum = std::ranges::find(sums, run.op, &Run::op);
    if (sum == sums.end()) {
      sums.push_back(run);
    } else {
      *sum += run;
    }
  }
  return sums;
}

Status Report::status() const {
  const auto any = [&](Status wanted) { return std::ranges::count(runs, wanted, &Run::status) > 0; };
  if (!findings.empty() || any(Status::finding)) return Status::finding;
  return runs.empty() || any(Status::not_run) ? Status::not_run : Status::passed;
}

std::vector<Fact> describe_case(const Case& test) {
  std::vector<Fact> facts{{"case", test.params.describe()}};
  if (!test.stretch.empty()) facts.push_back({"stretch", test.stretch.describe(test.params)});
  for (const TensorSpec& spec : test.specs()) {
    const Layout layout = test.layout(spec.name);
    const int64_t width = row_bytes(*spec.format, spec.shape.cols);
    const int64_t pitch = layout.pitch_bytes(*spec.format, spec.shape.cols);
    std::vector<std::string> oddities;
    if (layout.offset != 0) {
      oddities.push_back(
          text("starts {} past an aligned address", counted(layout.offset_bytes(*spec.format), "byte")));
    }
    if (pitch != width) oddities.push_back(text("has rows of {}, {} apart", counted(width, "byte"), pitch));
    if (!oddities.empty()) facts.push_back({"layout", spec.name + " " + join(oddities, ", and ")});
  }
  for (const TensorSpec& spec : test.specs()) {
    if (spec.is_read()) facts.push_back({"data", describe_data(spec.name, test.inputs)});
  }
  return facts;
}

std::vector<Fact> Finding::facts() const {
  std::vector<Fact> all = setup;
  all.insert(all.end(), problem.facts.begin(), problem.facts.end());
  all.insert(all.end(),
             {{"pattern", problem.pattern.describe()}, {"seen in", origin}, {"replay", replay_command}});
  std::erase_if(all, [](const Fact& fact) { return fact.text.empty(); });
  return all;
}

}  // namespace lastbit
