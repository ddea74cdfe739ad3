#include "harness/campaign/tall_cases.h"

#include <algorithm>
#include <mutex>

#include "harness/base/text.h"
#include "harness/campaign/large_cases.h"
#include "harness/draw/draw.h"
#include "harness/draw/draw_layouts.h"
#include "harness/judge/run_once.h"

namespace lastbit {
namespace {

constexpr int64_t kGridLimit = 65'536;
constexpr int64_t kMostRowsToABlock = 32;
constexpr int64_t kTrialRows = 1024;

// In elements. Eight rows of 128 to a block just fit on the host.
constexpr double kMostOnHost = 68e6;
constexpr double kMostOnDevice = 270e6;
constexpr double kMostUnstretched = 9e6;
constexpr double kMostOnRanges = 2.2e6;  // For a user's op.
constexpr double kBudgetPerCase = 150e3;
// An emulated block takes about as long as this many elements do.
constexpr double kCostOfABlock = 1000;

class TallDraw {
 public:
  // `small` is as narrow as the space allows.
  TallDraw(const Space& space, Case small, std::size_t extent, Rng& rng)
      : space_(space), small_(std::move(small)), extent_(extent), rng_(rng) {}

  // The least legal size from `rows` on, or 0.
  int64_t legal(int64_t rows) const { return legal_length(space_, small_.params, extent_, rows); }

  double elements(int64_t rows) const {
    Params tall = small_.params;
    tall.set(extent_, rows);
    return std::max(static_cast<double>(cost_of(tall)), static_cast<double>(rows) *
                                                            static_cast<double>(small_.shape().elements()) /
                                                            static_cast<double>(small_.params.at(extent_)));
  }

  // Gaps of zero bits spare the reference nearly all the work.
  std::optional<Axis> axis(const SubjectInfo& subject) const {
    if (!subject.abilities.large_tensors || !takes_zero_gaps(space_)) return std::nullopt;
    const Axes axes = space_.op->axes(small_.params);
    const auto found = std::ranges::find(axes, space_.op->params[extent_].name, &Axis::extent);
    return found == axes.end() || found->step > kTrialRows ? std::nullopt : std::optional(*found);
  }

  Case make(int64_t rows, const std::optional<Axis>& along) const {
    Case test = small_;
    test.params.set(extent_, rows);
    if (along) {
      std::vector<int64_t> places{0, rows - 1};
      for (int64_t limit = kGridLimit; limit < rows; limit *= 2) places.push_back(limit - limit / kGridLimit);
      keep_around(places, 2 * kMostRowsToABlock, *along, rows, test);
    }
    fill_inputs(test, space_.values, rng_);
    return test;
  }

 private:
  const Space& space_;
  Case small_;
  std::size_t extent_;
  Rng& rng_;
};

Case narrowest(const Space& space, std::uint64_t seed) {
  const Params simplest = space.simplest();
  Params least = simplest;
  for (const std::size_t i : space.op->extents())
    least.set(i, space.constraints[i].empty() ? 1 : space.constraints[i].at_or_above(1).value_or(0));
  // In rows of one element, a user's op may have no result that can be judged.
  if (const std::size_t width = space.op->extents().back(); space.op->definition && space.is_free(width))
    least.set(width, 4);
  least = space.clamp(least).value_or(simplest);
  Space narrow = space;
  for (const std::size_t i : space.op->extents()) narrow.constraints[i] = ValueSet(least.at(i));
  narrow.examples = {least};
  Case test = draw(narrow, seed, 0);
  test.thread_order = 0;
  if (space.layouts != Layouts::aligned) lay_out_simply(space, test);
  return test;
}

std::vector<std::size_t> outer_extents(const Space& space) {
  std::vector<std::size_t> extents = space.op->extents();
  if (!extents.empty()) extents.pop_back();
  std::erase_if(extents, [&](std::size_t i) {
    return !space.constraints[i].empty() && !space.constraints[i].at_or_above(kGridLimit);
  });
  return extents;
}

}  // namespace

TallCases draw_tall_cases(const Space& space, std::uint64_t seed, int64_t run_cases, Subject& subject,
                          const CheckOptions& options) {
  const bool on_host = subject.info().device.empty();
  const double budget = kBudgetPerCase * static_cast<double>(run_cases);
  Rng rng(hash(seed, "tall"));
  TallCases tall;
  for (const std::size_t extent : outer_extents(space)) {
    const Case small = narrowest(space, rng.next());
    if (small.shape().elements() == 0) continue;
    const TallDraw draw(space, small, extent, rng);
    if (draw.legal(kGridLimit) == 0) continue;
    const std::optional<Axis> axis = draw.axis(subject.info());
    const double most = space.op->definition ? kMostOnRanges
                        : !axis              ? kMostUnstretched
                        : on_host            ? kMostOnHost
                                             : kMostOnDevice;
    const std::size_t before = tall.cases.size();

    const int64_t trial_rows = draw.legal(kTrialRows);
    Verdict trial;
    if (draw.elements(draw.legal(kGridLimit)) <= std::min(most, budget) &&
        draw.elements(trial_rows) <= kMostUnstretched) {
      // The first call may compile.
      const Case test = draw.make(trial_rows, std::nullopt);
      if (run_once(test, subject, options, kPoisons[0], trial))
        run_once(test, subject, options, kPoisons[0], trial = {});
    }
    const bool counts_blocks = trial.most_blocks > 0;
    const auto is_affordable = [&](int64_t rows) {
      const double growth = static_cast<double>(rows) / static_cast<double>(trial_rows);
      const double blocks = on_host ? static_cast<double>(trial.most_blocks) * growth : 0;
      // A slow function must not be taken for one that hangs. The emulator shows its progress.
      const bool is_in_time =
          !on_host || counts_blocks || trial.seconds * growth < options.timeout_seconds / 2;
      return rows > 0 && trial.calls > 0 && is_in_time && draw.elements(rows) <= most &&
             draw.elements(rows) + kCostOfABlock * blocks <= budget;
    };
    const int64_t to_a_block =
        counts_blocks ? ceil_div(trial_rows, static_cast<int64_t>(trial.most_blocks)) : kMostRowsToABlock;
    const int64_t tail = 1 + rng.below(2 * kMostRowsToABlock);
    for (int64_t factor = to_a_block > kMostRowsToABlock ? 1 : to_a_block; factor > 0; factor /= 2) {
      const int64_t past = factor * kGridLimit;
      const int64_t rows = draw.legal(past + tail) > 0 ? draw.legal(past + tail) : draw.legal(past);
      // The tallest, and one that is just past the limit.
      if (is_affordable(rows) && (tall.cases.size() == before || factor == 1))
        tall.cases.push_back(draw.make(rows, axis));
    }
    if (tall.cases.size() == before) {
      tall.left_out.push_back(
          text("no case was drawn for the limits of a grid, with {} over 65,535: it would take too long for "
               "this run",
               space.op->params[extent].name));
    }
  }
  return tall;
}

CaseSource with_tall_cases(CaseSource drawn, const Space& space, std::uint64_t seed, Subject& subject,
                           const CheckOptions& options) {
  // They come late in a short run and early in a long one. A quick look at a kernel has none.
  constexpr int64_t kLeastCases = 32;
  constexpr int64_t kLatest = 200;
  constexpr int64_t kUsualCases = 1000;
  if (!space.user_kernel || drawn.count < kLeastCases) return drawn;
  struct State {
    std::once_flag once;
    TallCases tall;
  };
  const auto state = std::make_shared<State>();
  const auto most = static_cast<int64_t>(2 * outer_extents(space).size());
  const int64_t first = std::min(drawn.count, kLatest) - most;
  drawn.make = [=, &subject, count = std::min(drawn.count, kUsualCases),
                make = std::move(drawn.make)](int64_t index) {
    if (index < first || index >= first + most) return make(index);
    std::call_once(state->once, [&] { state->tall = draw_tall_cases(space, seed, count, subject, options); });
    return index - first < std::ssize(state->tall.cases) ? state->tall.cases[index - first] : make(index);
  };
  drawn.conclude = [state](Run& run) {
    if (run.failed == 0)
      run.notes.insert(run.notes.end(), state->tall.left_out.begin(), state->tall.left_out.end());
  };
  return drawn;
}

}  // namespace lastbit
