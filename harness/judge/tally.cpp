#include "harness/judge/tally.h"

#include "harness/judge/statistics.h"

namespace lastbit {

void tally_outputs(const Expectations& want, const Tensors& outputs, Verdict& verdict) {
  for (const auto& [name, output] : outputs) {
    if (verdict.omitted.contains(name)) continue;
    verdict.output_elements += output.shape().elements();
    verdict.open_elements += want[name].count_open();
    if (const auto pinned = want[name].count_pinned())
      verdict.tightness[name] = {output.shape().elements(), *pinned};
  }
}

void tally_statistics(const Call& call, std::span<const Call> extra_calls, Verdict& verdict) {
  verdict.statistics = call.params.op().statistics(call, extra_calls);
  std::erase_if(verdict.statistics,
                [&](const Statistic& one) { return verdict.omitted.contains(one.tensor); });
  if (auto failure = judge_statistics(verdict.statistics)) verdict.failures.push_back(std::move(*failure));
}

}  // namespace lastbit
