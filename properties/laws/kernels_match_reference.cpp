// `lastbit check` as RapidCheck properties: one for each op on each emulator, shrunk by the harness's own
// steps.
#include "harness/backends.h"
#include "harness/case_file.h"
#include "harness/check.h"
#include "harness/report.h"
#include "harness/shrink.h"
#include "harness/text.h"
#include "properties/laws/generators.h"

namespace lastbit {

// RapidCheck prints a counterexample with this. It is a saved case, ready for `lastbit replay`.
void showValue(const Case& test, std::ostream& out) { out << to_json(SavedCase{test}); }

namespace laws {
namespace {

rc::Gen<Case> cases_in(const Space& space) {
  return rc::gen::shrink(
      rc::gen::map(draw_bytes(), [&](const std::vector<std::uint8_t>& bytes) { return draw(space, bytes); }),
      [&](const Case& test) {
        return rc::seq::map(rc::seq::fromContainer(smaller(std::make_shared<const Case>(test), space)),
                            [](const Candidate& candidate) { return candidate(); });
      });
}

// Calls that have kernels of their own, and that only a few in a thousand of all drawn cases are.
std::optional<Space> common_calls(const Op& op) {
  const std::map<std::string, std::vector<std::string>> settings{
      {"dynamic_quantize",
       {"dtype=bf16,f16", "cols=16..256:16,384..4224:128", "group=0,0,16,128", "to=int8,e4m3", "math=exact"}},
      {"softmax_backward",
       {"dtype=bf16,f16", "cols=520..4096:8", "dropout=0,0.1", "scale=1,3", "math=exact"}}};
  if (!settings.contains(op.name)) return std::nullopt;
  Space space(op, settings.at(op.name));
  space.foreign = true;  // All else keeps its default.
  space.layouts = Layouts::contiguous;
  return space;
}

class Kernels : public testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(Kernels, MatchTheReference) {
  const Space space(find_op(all_ops(), std::get<0>(GetParam())));
  const std::optional<Space> common = common_calls(*space.op);
  const std::unique_ptr<Subject> subject = open_backend(all_ops(), std::get<1>(GetParam()));
  lastbit::Run run(*space.op, subject->info(), "drawn by RapidCheck");
  EXPECT_TRUE(rc::check([&] {
    const bool is_common = common && *rc::gen::resize(100, rc::gen::inRange(0, 16)) == 15;
    const Case test = *cases_in(is_common ? *common : space);
    const Verdict verdict = check(test, *subject);
    run.count(test, verdict);
    if (!verdict.problems.empty()) {
      RC_FAIL(to_text(Finding{run.op, {run.backend}, verdict.problems.front(), describe_case(test)}));
    }
    RC_ASSERT(verdict.passed());
  }));
  // The count means something only if the cases were not all tiny, and reached every kernel.
  if (run.passed >= 1000) {
    EXPECT_GE(run.multi_block_cases.value_or(0) * 10, run.passed);
    EXPECT_EQ(run.variants_not_run, std::set<std::string>());
  }
}

INSTANTIATE_TEST_SUITE_P(Emulated, Kernels,
                         testing::Combine(testing::ValuesIn(names_of(all_ops())),
                                          testing::Values("emu", "emu64")),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" + std::get<1>(test.param);
                         });

}  // namespace
}  // namespace laws
}  // namespace lastbit
