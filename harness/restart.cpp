#include "harness/restart.h"

#include <algorithm>

#include "harness/draw.h"
#include "harness/draw_extents.h"
#include "harness/stopwatch.h"

namespace lastbit {
namespace {

constexpr int64_t kReadableLines = 2;
constexpr int64_t kReadableValues = 3;
constexpr int kDraws = 400;
constexpr int kRestarts = 3;
// A case that is still this large has a fault that needs size.
constexpr int64_t kLargestToLeave = 1 << 16;

// The rows, and the values of the fullest input, beyond what is read at a glance.
std::pair<int64_t, int64_t> excess(const Case& test) {
  int64_t most = kReadableValues;
  for (const auto& entry : test.inputs) {
    const Tensor& tensor = entry.second;
    const Code blank = blank_code(tensor.format());
    int64_t values = 0;
    tensor.for_each([&](int64_t line, int64_t col) { values += tensor.at(line, col) != blank ? 1 : 0; });
    most = std::max(most, values);
  }
  return {std::max<int64_t>(test.shape().lines() - kReadableLines, 0), most - kReadableValues};
}

// Seeds and sizes stay free, since what they do depends on an element's place.
Space few_rows_like(const Case& test, const Space& space) {
  Space near = space.pinned_to(test.params);
  const std::vector<Param>& params = test.op().params;
  for (std::size_t i = 0; i < params.size(); ++i) {
    if (params[i].kind == Param::Kind::seed || params[i].kind == Param::Kind::integer)
      near.given[i] = space.given[i];
  }
  const std::vector<std::size_t> extents = extents_of(test.op());
  for (std::size_t outer = 0; outer + 1 < extents.size(); ++outer) {
    const std::size_t i = extents[outer];
    near.given[i] = ValueSet(params[i], outer + 2 == extents.size() ? "2" : "1");
  }
  return near;
}

}  // namespace

Shrunk shrink_with_restarts(Case failing, const Space& space,
                            const std::function<bool(const Case&)>& still_fails, double seconds) {
  const Stopwatch watch;
  Shrunk best = shrink(std::move(failing), space, still_fails, seconds);
  const Case& smallest = best.smallest;
  if (!best.finished || !smallest.stretch.empty() || smallest.shape().elements() > kLargestToLeave)
    return best;

  const Space near = few_rows_like(smallest, space);
  const std::pair<int64_t, int64_t> none{0, 0};
  for (int index = 0, restarts = 0;
       index < kDraws && restarts < kRestarts && excess(smallest) != none && watch.seconds() < seconds;
       ++index) {
    Case other = draw(near, 0, index);
    if (other.shape().elements() > kLargestToLeave || space.admit(other.params) != other.params ||
        !still_fails(other))
      continue;
    ++restarts;
    Shrunk shrunk = shrink(std::move(other), space, still_fails, seconds - watch.seconds());
    if (shrunk.finished && excess(shrunk.smallest) < excess(smallest)) best = std::move(shrunk);
  }
  return best;
}

}  // namespace lastbit
