#include "harness/dump/dump_nonfinite.h"

#include <array>

#include "harness/base/text.h"

namespace lastbit {
namespace {

bool is_nonfinite(const Format& format, Code code) {
  return format.has_nan() &&
         ((code & format.magnitude_mask()) > format.max_code() || code == format.nan_code());
}

template <class Visit>
void for_each_nonfinite(const Tensor& tensor, const Visit& visit) {
  tensor.for_each([&](int64_t line, int64_t col) {
    if (is_nonfinite(tensor.format(), tensor.at(line, col))) visit(line, col);
  });
}

class Count {
 public:
  void add(const Tensor& tensor, int64_t line, int64_t col) {
    if (empty()) first_ = tensor.shape().describe_index(line, col);
    const double value = tensor.value(line, col);
    ++by_kind_[std::isnan(value) ? 0 : value > 0 ? 1 : 2];
  }

  bool empty() const { return first_.empty(); }

  // "y has 2 NaN and 1 Inf, first at y[3, 0]"
  std::string describe(const std::string& name) const {
    static constexpr std::array kKinds{"NaN", "Inf", "-Inf"};
    std::vector<std::string> counts;
    for (std::size_t i = 0; i < kKinds.size(); ++i) {
      if (by_kind_[i] > 0) counts.push_back(text("{} {}", with_commas(by_kind_[i]), kKinds[i]));
    }
    return text("{0} has {1}, first at {0}{2}", name, join(counts, " and "), first_);
  }

 private:
  std::array<int64_t, 3> by_kind_{};
  std::string first_;
};

// What the reference gives once each NaN and Inf in the inputs is 1.
Tensors outputs_of_finite(Case test) {
  for (auto& entry : test.inputs) {
    Tensor& input = entry.second;
    const Code one = encode(input.format(), 1, Overflow::saturate);
    for_each_nonfinite(input, [&](int64_t line, int64_t col) { input.set(line, col, one); });
  }
  return reference_outputs(test);
}

enum Cause : std::size_t { wrong, inherited, made, unjudged };

constexpr std::array kCauses{
    "wrong, so the kernel is the source", "right, and due to the NaN or Inf in the inputs",
    "right, as the op gives that for these finite values", "not judged, as any value is legal there"};

}  // namespace

std::vector<std::string> describe_nonfinite(const Observation& recorded, const Expectations& want) {
  std::vector<std::string> lines;
  for (const auto& [name, input] : recorded.test.inputs) {
    Count count;
    for_each_nonfinite(input,
                       [&, &tensor = input](int64_t line, int64_t col) { count.add(tensor, line, col); });
    if (!count.empty()) lines.push_back("the input " + count.describe(name));
  }
  const bool inputs_are_finite = lines.empty();

  std::optional<Tensors> without;
  for (const auto& entry : recorded.outputs) {
    const std::string& name = entry.first;
    const Tensor& output = entry.second;
    const Expected& expected = want[name];
    const auto cause_of = [&](int64_t line, int64_t col) {
      if (expected.is_open(line, col)) return unjudged;
      if (!expected.accepts(line, col, output.at(line, col))) return wrong;
      if (inputs_are_finite) return made;
      if (!without) without = outputs_of_finite(recorded.test);
      return without->at(name).at(line, col) == expected.codes().at(line, col) ? made : inherited;
    };
    std::array<Count, kCauses.size()> counts;
    for_each_nonfinite(
        output, [&](int64_t line, int64_t col) { counts[cause_of(line, col)].add(output, line, col); });
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (!counts[i].empty()) lines.push_back(text("{}: {}", counts[i].describe(name), kCauses[i]));
    }
  }
  if (inputs_are_finite && !lines.empty()) lines.insert(lines.begin(), "the inputs have no NaN or Inf");
  return lines;
}

}  // namespace lastbit
