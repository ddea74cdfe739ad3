// `lastbit check` as RapidCheck properties: one for each op on each emulator, shrunk by the harness's own
// steps.
#include "harness/base/text.h"
#include "harness/campaign/backends.h"
#include "harness/files/case_file.h"
#include "harness/judge/check.h"
#include "harness/report/report.h"
#include "harness/shrink/shrink.h"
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

class Kernels : public testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(Kernels, MatchTheReference) {
  const Space space(find_op(all_ops(), std::get<0>(GetParam())));
  const std::unique_ptr<Subject> subject = open_backend(all_ops(), std::get<1>(GetParam()));
  lastbit::Run run(*space.op, subject->info(), "drawn by RapidCheck");
  ASSERT_TRUE(rc::check([&] {
    const Case test = *cases_in(space);
    const Verdict verdict = check(test, *subject);
    run.count(test, verdict);
    if (!verdict.failures.empty()) {
      RC_FAIL(to_text(Finding{run.op, {subject->info()}, verdict.failures.front(), describe_case(test)}));
    }
    RC_ASSERT(verdict.passed());
  }));
  // RapidCheck's own default is too few cases to reach every kernel, so seeded ones follow.
  constexpr int64_t kEnoughCases = 1000;
  const int64_t further = run.passed < kEnoughCases ? kEnoughCases : 0;
  for (int64_t index = 0; index < further; ++index) {
    const Case test = draw(space, 0, index);
    const Verdict verdict = check(test, *subject);
    run.count(test, verdict);
    ASSERT_TRUE(verdict.passed()) << to_json(SavedCase{test});
  }
  // The count means something only if the cases were not all tiny, and reached every kernel.
  EXPECT_GE(run.multi_block_cases.value_or(0) * 10, run.passed);
  EXPECT_EQ(run.variants_not_run, std::set<std::string>());
}

INSTANTIATE_TEST_SUITE_P(Emulated, Kernels,
                         testing::Combine(testing::ValuesIn(words_of(LASTBIT_OPS_WITH_KERNELS)),
                                          testing::Values("emu", "emu64")),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" + std::get<1>(test.param);
                         });

}  // namespace
}  // namespace laws
}  // namespace lastbit
