#include "harness/shrink/restart.h"

#include <algorithm>

#include "harness/base/stopwatch.h"
#include "harness/draw/draw.h"

namespace lastbit {
namespace {

constexpr int64_t kReadableLines = 2;
constexpr int64_t kReadableValues = 3;
constexpr int kDraws = 600;
constexpr int kRestarts = 3;
// A case that is still this large has a fault that needs size.
constexpr int64_t kLargestToLeave = 1 << 16;

// The rows, and the values of the fullest input, beyond what is read at a glance.
std::pair<int64_t, int64_t> excess(const Case& test, const PerTensor<Values>& allowed) {
  int64_t most = kReadableValues;
  for (const auto& entry : test.inputs) {
    const Tensor& tensor = entry.second;
    const Code blank = blank_code(tensor.format(), allowed.of(entry.first));
    int64_t values = 0;
    tensor.for_each([&](int64_t line, int64_t col) { values += tensor.at(line, col) != blank ? 1 : 0; });
    most = std::max(most, values);
  }
  return {std::max<int64_t>(test.shape().lines() - kReadableLines, 0), most - kReadableValues};
}

// Seeds and sizes stay free, since what they do depends on an element's place.
Space with_options_of(const Case& test, const Space& space) {
  Space near = space.pinned_to(test.params);
  const std::vector<Param>& params = test.op().params;
  for (std::size_t i = 0; i < params.size(); ++i) {
    if (params[i].kind == Param::Kind::seed || params[i].kind == Param::Kind::integer)
      near.constraints[i] = space.constraints[i];
  }
  return near;
}

Params with_two_rows(Params params) {
  const std::vector<std::size_t> extents = params.op().extents();
  for (std::size_t outer = 0; outer + 1 < extents.size(); ++outer)
    params.set(extents[outer], outer + 2 == extents.size() ? kReadableLines : 1);
  return params;
}

Space with_outer_extents_of(const Params& params, Space space) {
  const std::vector<std::size_t> extents = space.op->extents();
  for (std::size_t outer = 0; outer + 1 < extents.size(); ++outer)
    space.constraints[extents[outer]] = ValueSet(params.at(extents[outer]));
  space.examples = {params};
  return space;
}

}  // namespace

Shrunk shrink_with_restarts(Case failing, const Space& space,
                            const std::function<bool(const Case&)>& still_fails, double seconds) {
  const Stopwatch watch;
  Shrunk best = shrink(std::move(failing), space, still_fails, seconds);
  const Case& smallest = best.smallest;
  if (!best.finished || !smallest.zero_gaps.empty() || cost_of(smallest.params) > kLargestToLeave)
    return best;

  const Params two_rows = with_two_rows(smallest.params);
  if (!space.allows(two_rows)) return best;

  // Another option, such as the other axis, may show the fault in fewer rows, so those are tried last.
  const Space near = with_outer_extents_of(two_rows, with_options_of(smallest, space));
  const Space far = with_outer_extents_of(two_rows, space);
  const std::pair<int64_t, int64_t> none{0, 0};
  for (int index = 0, restarts = 0; index < kDraws && restarts < kRestarts &&
                                    excess(smallest, space.values) != none && watch.seconds() < seconds;
       ++index) {
    Case other = draw(index < kDraws * 2 / 3 ? near : far, 0, index);
    if (cost_of(other.params) > kLargestToLeave || space.clamp(other.params) != other.params ||
        !still_fails(other))
      continue;
    ++restarts;
    Shrunk shrunk = shrink(std::move(other), space, still_fails, seconds - watch.seconds());
    if (shrunk.finished && excess(shrunk.smallest, space.values) < excess(smallest, space.values))
      best = std::move(shrunk);
  }
  return best;
}

}  // namespace lastbit
