#include "harness/judge/statistics.h"

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"

namespace lastbit {
namespace {

// A case has a few hundred tests at most, and a run repeats them after each case.
constexpr double kChancePerTail = 1e-21;
// A statistic this unlikely is blamed ahead of a later one that it may have skewed.
constexpr double kChanceToBlame = 1e-9;

// Chernoff's bound: a share this far from the due one has a chance of at most exp(-trials * divergence).
bool is_less_likely(const Statistic& statistic, double share, double chance) {
  const double due = std::clamp(share, statistic.least_share, statistic.most_share);
  const auto part = [](double seen, double of) { return seen == 0 ? 0 : seen * std::log(seen / of); };
  return static_cast<double>(statistic.trials) * (part(share, due) + part(1 - share, 1 - due)) >
         -std::log(chance);
}

const Statistic* first_less_likely(std::span<const Statistic> statistics, double chance) {
  const auto found = std::ranges::find_if(statistics, [&](const Statistic& one) {
    return one.trials > 0 &&
           is_less_likely(one, static_cast<double>(one.hits) / static_cast<double>(one.trials), chance);
  });
  return found == statistics.end() ? nullptr : &*found;
}

}  // namespace

std::optional<Failure> judge_statistics(std::span<const Statistic> statistics) {
  const Statistic* wrong = first_less_likely(statistics, kChancePerTail);
  if (wrong == nullptr) return std::nullopt;
  if (first_less_likely(statistics.first(1), kChanceToBlame) != nullptr) wrong = &statistics.front();
  return Failure{Failure::Kind::improbable,
                 wrong->tensor,
                 wrong->symptom,
                 wrong->headline,
                 {{"expected", text("{:.2f}% to {:.2f}% of {}", 100 * wrong->least_share,
                                    100 * wrong->most_share, wrong->hit)},
                  {"actual", text("{} of {}, which chance does not explain", with_commas(wrong->hits),
                                  with_commas(wrong->trials))}}};
}

bool has_enough_trials(const Statistic& statistic) {
  const double least = statistic.least_share;
  const double most = statistic.most_share;
  return is_less_likely(statistic, least > 1 - most ? least - (1 - least) / 2 : most + most / 2,
                        kChancePerTail);
}

int64_t calls_to_show(int64_t failures, int64_t checks) {
  // Twelve failures are then due, and fewer than two come once in 10,000 times.
  constexpr int64_t kFailuresDue = 12;
  return std::clamp<int64_t>(ceil_div(kFailuresDue * checks, std::max<int64_t>(failures, 1)), 2, kMostCalls);
}

}  // namespace lastbit
