// The GPU's part of the large tier at a small scale, where the reference can compute the whole call.
#include <gtest/gtest.h>

#include "harness/campaign/large_cases.h"
#include "harness/files/case_file.h"
#include "harness/judge/arena.h"
#include "harness/judge/check.h"
#include "harness/shrink/shrink.h"
#include "harness/worker/plugin_subject.h"
#include "properties/ops.h"

namespace lastbit {
namespace {

constexpr int kBits = 15;
int64_t unwritten_from = INT64_MAX;  // A byte of each output.

// The reference as a plugin. It sees the whole call, and knows nothing of stretches.
lb_result run_reference(const lb_subject* /*self*/, const lb_call* call) {
  Case whole{
      Params(find_op(all_ops(), call->op).taking(names_of(std::span(call->params, call->param_count))))};
  for (const lb_param& param : std::span(call->params, call->param_count))
    whole.params.set(param.name, whole.op().param(param.name).parse(param.text));
  const auto row_in_call = [&](const std::string& name, int64_t line) {
    const lb_tensor& tensor = *lb_find_tensor(call, name.c_str());
    return static_cast<std::uint8_t*>(tensor.data) + line * tensor.pitch;
  };
  for (const TensorSpec& spec : whole.specs()) {
    if (!spec.is_read()) continue;
    Tensor& input = whole.inputs.try_emplace(spec.name, *spec.format, spec.shape).first->second;
    for (int64_t line = 0; line < spec.shape.filled_lines(); ++line)
      std::memcpy(input.row(line).data(), row_in_call(spec.name, line), input.row(line).size());
  }
  for (const auto& [name, output] : reference_outputs(whole)) {
    for (int64_t line = 0; line < output.shape().filled_lines(); ++line) {
      const int64_t width = std::ssize(output.row(line));
      std::memcpy(row_in_call(name, line), output.row(line).data(),
                  std::clamp<int64_t>(unwritten_from - line * width, 0, width));
    }
  }
  return LB_RESULT_OK;
}

const lb_subject kReference{LB_ABI_VERSION, "whole", "", run_reference};

TEST(ZeroGaps, EveryOpsAxesKeepItsResults) {
  PluginSubject subject(kReference);
  for (const Op& op : all_ops()) {
    if (!op.axes) continue;
    for (int64_t index = 0; index < (op.extended ? 36 : 24); ++index) {
      std::vector<std::string> settings;
      if (index >= 24) settings = {op.extended_by + "=1"};
      // At this scale, few drawn sequences are small enough to have many of.
      if (op.find("head_dim")) settings = {"heads=1,2", "rows=1..4", "cols=1..9", "head_dim=1..8"};
      const Space space(op, settings);
      const Case test = draw_stretched(space, 0, index, kBits);
      const Verdict verdict = check(test, subject);
      EXPECT_TRUE(verdict.passed()) << test.params.describe() << "; " << test.zero_gaps.describe(test.params);
    }
  }
}

TEST(ZeroGaps, PassesItsPowerOfTwoAndSurvivesSaving) {
  for (const Op& op : all_ops()) {
    if (!op.axes) continue;
    const Case test = draw_stretched(Space(op), 1, 0, 32);
    const auto is_past = [](const TensorSpec& spec) { return spec.shape.elements() > int64_t{1} << 32; };
    EXPECT_TRUE(std::ranges::any_of(op.tensors(test.zero_gaps.applied_to(test.params)), is_past)) << op.name;
    EXPECT_EQ(test.zero_gaps.fitted_to(test.params), test.zero_gaps) << op.name;
  }
  const Case test = draw_stretched(Space(find_op(all_ops(), "cast")), 1, 0, kBits);
  EXPECT_EQ(from_json(all_ops(), to_json(SavedCase{test})).test.zero_gaps, test.zero_gaps);
}

TEST(ZeroGaps, AFaultPastTheWrapIsFoundAndShrunk) {
  PluginSubject subject(kReference);
  const Space space(find_op(all_ops(), "cast"), {"dtype=f32", "to=e4m3"});
  const auto fails = [&](const Case& test) { return !check(test, subject).failures.empty(); };
  unwritten_from = int64_t{1} << kBits;
  const Case found = draw_stretched(space, 0, 0, kBits);
  EXPECT_TRUE(fails(found));
  const Case smallest = shrink(found, space, fails, 60).smallest;
  unwritten_from = INT64_MAX;
  EXPECT_FALSE(smallest.zero_gaps.empty());
  EXPECT_LT(smallest.shape().elements(), found.shape().elements());
}

}  // namespace
}  // namespace lastbit
