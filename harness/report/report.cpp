#include "harness/report/report.h"

#include <algorithm>
#include <ctime>

#include "harness/base/text.h"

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

// In elements, as PyTorch counts them.
std::string describe_strides(const TensorSpec& spec, const View& view) {
  std::vector<std::string> strides;
  for (const int64_t stride : view.stride_list()) strides.push_back(std::to_string(stride / view.unit));
  return text("is {} with strides of ({}) {}", spec.shape.describe(), join(strides),
              spec.format->storage_bits < 8 ? "bytes" : "elements");
}

// The extents, the formats and what is off its default come first. The rest is detail.
std::vector<Fact> describe_parameters(const Params& params) {
  std::vector<std::string> shown;
  std::vector<std::string> defaults;
  for (std::size_t i = 0; i < params.op().params.size(); ++i) {
    const Param& param = params.op().params[i];
    const std::string value = param.spell(params.at(i));
    const bool matters = param.kind == Param::Kind::extent || params.at(i) != params.default_at(i) ||
                         (find_format(value) != nullptr && !param.is_added) ||
                         params.op().definition != nullptr;
    (matters ? shown : defaults).push_back(param.name + "=" + value);
  }
  return {{"case", join(shown, " ")}, {"defaults", join(defaults, " "), true}};
}

// The first output, one as large as the main input, or any that a user's own op declares.
bool omits_a_main_output(const Op& op, const TensorSpecs& specs, const std::set<std::string>& omitted) {
  if (op.definition != nullptr) return !omitted.empty();
  const auto first = std::ranges::find_if(specs, &TensorSpec::is_written);
  return std::ranges::any_of(specs, [&](const TensorSpec& spec) {
    return omitted.contains(spec.name) &&
           (&spec == &*first || (!spec.is_scale && spec.shape == specs.front().shape));
  });
}

}  // namespace

std::string date_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%FT%TZ", gmtime_r(&now, &parts));
  return date.data();
}

const char* status_name(Status status) {
  return status == Status::passed ? "passed" : status == Status::finding ? "finding" : "not-run";
}

Run::Run(const Op& of, const SubjectInfo& on, std::string cases_from, Kind of_kind)
    : op(of.name),
      backend(on.label()),
      device(on.device),
      source(std::move(cases_from)),
      kind(of_kind),
      variants_not_run(on.implements(of.name) ? on.variants_by_op.at(of.name) : std::set<std::string>()) {}

void Run::count(const Case& test, const Verdict& verdict) {
  const bool is_refused = verdict.refusal && verdict.failures.empty();
  (is_refused ? strides_refused : strides_judged).merge(test.oddities());
  if (is_refused) {
    constexpr std::size_t kMaxReasons = 8;
    const bool listed = refusals.size() < kMaxReasons || refusals.contains(*verdict.refusal) ||
                        verdict.refusal == kTooLittleMemory;
    ++refusals[listed ? *verdict.refusal : "other reasons"];
    return;
  }
  ++(verdict.passed() ? passed : failed);
  const Shape shape = test.shape();
  empty_cases += verdict.passed() && shape.elements() == 0 ? 1 : 0;
  input_elements += shape.elements();
  caveats.insert(verdict.caveats.begin(), verdict.caveats.end());
  output_elements += verdict.output_elements;
  outputs_not_judged.insert(verdict.omitted.begin(), verdict.omitted.end());
  open_elements += verdict.open_elements;
  for (const auto& [name, share] : verdict.tightness) {
    tightness[name].elements += share.elements;
    tightness[name].pinned += share.pinned;
  }
  for (const std::string& remark : verdict.remarks) ++remarks[remark];
  const TensorSpecs called = test.op().tensors(test.zero_gaps.applied_to(test.params));
  if (called.front().shape.elements() >= largest.elements()) largest = called.front().shape;
  lacks_a_main_part |= omits_a_main_output(test.op(), called, verdict.omitted);
  edges.add_geometry(test, called);
  if (!verdict.passed()) edges_of_failures.add_geometry(test, called);
  trace += verdict.trace;
  if (verdict.most_blocks > 0)
    multi_block_cases = multi_block_cases.value_or(0) + (verdict.most_blocks > 1 ? 1 : 0);
  for (const std::string& variant : verdict.other_variants) {
    if (!variants_run.contains(variant)) variants_not_run.insert(variant);
  }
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
  empty_cases += other.empty_cases;
  caveats.insert(other.caveats.begin(), other.caveats.end());
  lacks_a_main_part |= other.lacks_a_main_part;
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
  strides_judged.insert(other.strides_judged.begin(), other.strides_judged.end());
  strides_refused.insert(other.strides_refused.begin(), other.strides_refused.end());
  trace += other.trace;
  edges += other.edges;
  edges_of_failures += other.edges_of_failures;
  seconds += other.seconds;
  return *this;
}

int64_t Run::refused() const {
  int64_t total = 0;
  for (const auto& [reason, cases] : refusals) total += cases;
  return total;
}

std::string Run::shortfall() const {
  // An empty case is soon passed, and shows little.
  const int64_t shown = kind == Kind::saved ? passed + known_failures : passed - empty_cases;
  if (refusals.contains(kTooLittleMemory)) return "some cases did not fit in memory";
  if (refused() > shown) return "most cases were refused";
  if (passed + known_failures == 0) return "no case ran";
  if (kind == Kind::saved) return "";
  if (trace.is_kept && !multi_block_cases && shown > 0) return "no kernel was launched";
  for (const std::string& oddity : strides_refused) {
    if (!strides_judged.contains(oddity)) return "every case with " + oddity + " was refused";
  }
  if (known_failures > shown) return "most cases were excused as known failures";
  // Drawn cases are all empty only if the user has asked for that.
  if (shown == 0) return kind == Kind::drawn ? "" : "every case was empty";
  return open_elements == output_elements ? "a run judged no output element" : "";
}

Status Run::status() const {
  return failed > 0 ? Status::finding : shortfall().empty() ? Status::passed : Status::not_run;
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

std::string Report::shortfall() const {
  const auto thin = std::ranges::find(runs, Status::not_run, &Run::status);
  return thin == runs.end() ? "no case ran" : thin->shortfall();
}

std::vector<Fact> describe_case(const Case& test) {
  std::vector<Fact> facts = describe_parameters(test.params);
  if (!test.zero_gaps.empty()) facts.push_back({"stretch", test.zero_gaps.describe(test.params)});
  for (const TensorSpec& spec : test.specs()) {
    const Layout layout = test.layout(spec.name);
    if (!layout.in_place_of.empty()) {
      facts.push_back({"layout", text("{} is in place of {}", spec.name, layout.in_place_of)});
      continue;
    }
    const View view = layout.view(*spec.format, spec.shape);
    const int64_t width = row_bytes(*spec.format, spec.shape.cols);
    const int64_t pitch = layout.pitch_of(*spec.format, spec.shape);
    std::vector<std::string> oddities;
    if (layout.offset != 0) {
      oddities.push_back(
          text("starts {} past an aligned address", counted(layout.offset_bytes(*spec.format), "byte")));
    }
    if (!view.is_rows()) {
      oddities.push_back(describe_strides(spec, view));
    } else if (pitch != width) {
      oddities.push_back(text("has rows of {}, {} apart", counted(width, "byte"), pitch));
    }
    if (!oddities.empty()) facts.push_back({"layout", spec.name + " " + join(oddities, ", and ")});
  }
  for (const TensorSpec& spec : test.specs()) {
    if (spec.is_read()) facts.push_back({"data", describe_data(spec.name, test.inputs)});
  }
  return facts;
}

bool Finding::was_seen_on(const std::string& label) const {
  return std::ranges::count(subjects, label, &SubjectInfo::label) > 0;
}

std::vector<Fact> Finding::facts() const {
  std::vector<Fact> all = facts_without_replay();
  if (!replay_command.empty()) all.push_back({"replay", replay_command});
  return all;
}

std::vector<Fact> Finding::facts_without_replay() const {
  std::vector<Fact> all = setup;
  all.insert(all.end(), failure.facts.begin(), failure.facts.end());
  all.insert(all.end(), {{"pattern", failure.pattern.describe()}, {"seen in", origin}});
  std::erase_if(all, [](const Fact& fact) { return fact.text.empty(); });
  std::ranges::stable_partition(all, &Fact::comes_first);
  return all;
}

}  // namespace lastbit
