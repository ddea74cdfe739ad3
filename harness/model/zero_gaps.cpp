#include "harness/model/zero_gaps.h"

#include <algorithm>

#include "harness/base/json.h"
#include "harness/base/text.h"
#include "harness/model/op.h"

namespace lastbit {
namespace {

// Far beyond any device, and low enough that no size in bits overflows.
constexpr int64_t kMaxElements = int64_t{1} << 48;

Axes axes_of(const Params& params) { return params.op().axes ? params.op().axes(params) : Axes(); }

}  // namespace

int64_t ZeroGaps::position(std::string_view along, int64_t index) const {
  int64_t skipped = 0;
  for (const Gap& gap : gaps) skipped += gap.before <= index ? gap.length : 0;
  return along == extent ? index + skipped : index;
}

Params ZeroGaps::applied_to(Params params) const {
  if (!empty()) params.set(extent, position(extent, params[extent]));
  return params;
}

ZeroGaps ZeroGaps::fitted_to(const Params& params) const {
  if (empty()) return {};
  const Axes axes = axes_of(params);
  const auto axis = std::ranges::find(axes, extent, &Axis::extent);
  if (axis == axes.end() || params[extent] == 0) return {};
  ZeroGaps fitted{extent};
  for (const Gap& gap : gaps) {
    const int64_t before = std::min(gap.before, params[extent] - 1) / axis->step * axis->step;
    const int64_t length = gap.length / axis->step * axis->step;
    if (!fitted.empty() && before <= fitted.gaps.back().before) {
      fitted.gaps.back().length += length;
    } else if (length > 0) {
      fitted.gaps.push_back({before, length});
    }
  }
  return fitted.empty() ? ZeroGaps() : fitted;
}

std::vector<ZeroGaps> ZeroGaps::shorter(const Params& params) const {
  std::vector<ZeroGaps> all;
  if (gaps.size() > 1) all.emplace_back();
  for (std::size_t i = 0; i < gaps.size(); ++i) {
    for (const int64_t length : {int64_t{0}, gaps[i].length / 2}) {
      ZeroGaps next = *this;
      next.gaps[i].length = length;
      all.push_back(next.fitted_to(params));
    }
  }
  return all;
}

std::string ZeroGaps::describe(const Params& params) const {
  std::vector<std::string> runs;
  int64_t first = 0;
  const auto add_run = [&](int64_t end) {
    const int64_t start = position(extent, first);
    if (end == first + 1) runs.push_back(text("{}", start));
    if (end > first + 1) runs.push_back(text("{}..{}", start, start + end - first - 1));
    first = end;
  };
  for (const Gap& gap : gaps) add_run(gap.before);
  add_run(params[extent]);
  return text("the call has {}={}, all zero bits but the case's: {}", extent, applied_to(params)[extent],
              join(runs));
}

ZeroGaps zero_gaps_from_json(const JsonView& json, const Params& params) {
  json.allow_keys({"extent", "gaps"});
  ZeroGaps zero_gaps{json["extent"].string()};
  double length = 0;
  for (const JsonView& gap : json["gaps"].elements()) {
    const std::vector<JsonView> pair = gap.elements();
    if (pair.size() != 2) fail("{} must be [BEFORE, LENGTH]", gap.place());
    zero_gaps.gaps.push_back({pair[0].count(kMaxElements), pair[1].count(kMaxElements)});
    length += static_cast<double>(zero_gaps.gaps.back().length);
    double elements = 1;
    for (const Param& param : params.op().params) {
      if (param.kind != Param::Kind::extent) continue;
      elements *= std::max(1.0, static_cast<double>(params[param.name])) +
                  (param.name == zero_gaps.extent ? length : 0);
    }
    if (std::max(elements, length) > kMaxElements) fail("{} makes a call of over 2^48 elements", gap.place());
  }
  if (!zero_gaps.empty() && zero_gaps.fitted_to(params) == zero_gaps) return zero_gaps;
  std::vector<std::string> legal;
  for (const Axis& axis : axes_of(params)) legal.push_back(text("{} in steps of {}", axis.extent, axis.step));
  fail("{} needs gaps in rising order, inside an extent that this call can stretch: {}", json.place(),
       legal.empty() ? "it has none" : join(legal));
}

}  // namespace lastbit
