#include "harness/dump/dump_parts.h"

#include "harness/base/text.h"
#include "harness/shrink/bisect.h"

namespace lastbit {
namespace {

constexpr int64_t kSmallEnough = 32;

struct Part {
  Observation recorded;
  Tensors reference;
};

Tensors reference_of(const Observation& probe) {
  Tensors all = reference_outputs(probe.test);
  std::erase_if(all, [&](const auto& entry) { return probe.omitted.contains(entry.first); });
  return all;
}

std::optional<Part> half_of(const Observation& from, const Tensors& reference, const Half& half) {
  std::optional<Tensors> outputs = cropped_to(from.outputs, half);
  std::optional<Tensors> expected = cropped_to(reference, half);
  std::optional<Tensors> inputs = cropped_to(from.test.inputs, half);
  if (!outputs || !expected || !inputs) return std::nullopt;
  return Part{{{half.params, std::move(*inputs)}, std::move(*outputs), from.omitted}, std::move(*expected)};
}

// A reference may refuse a part, such as one that lacks what an index points to.
bool stands_alone(const Part& part) try {
  return reference_of(part.recorded) == part.reference;
} catch (const Error&) {
  return false;
} catch (const std::exception&) {
  if (!part.recorded.test.op().definition) throw;
  return false;
}

// The start and the end along the first extent at which both stand alone. Else empty.
std::vector<Part> halves_of(const Part& whole, int64_t elements) {
  const Params& params = whole.recorded.test.params;
  std::vector<Part> halves;
  bisect(params, Space(params.op()), elements, [&](const Half& half) {
    if (halves.size() == 2) return false;
    if (!half.is_end) halves.clear();
    if (half.is_end && halves.empty()) return false;
    std::optional<Part> part = half_of(whole.recorded, whole.reference, half);
    if (part && stands_alone(*part)) {
      halves.push_back(std::move(*part));
    } else {
      halves.clear();
    }
    return false;
  });
  if (halves.size() < 2) halves.clear();
  return halves;
}

}  // namespace

std::optional<Observation> cut(const Observation& whole,
                               const std::function<bool(const Observation&)>& shows) {
  std::optional<Observation> part;
  Tensors reference = reference_of(whole);
  bisect(whole.test.params, Space(whole.test.op()), kSmallEnough, [&](const Half& half) {
    std::optional<Part> next = half_of(part ? *part : whole, reference, half);
    if (!next || !stands_alone(*next) || !shows(next->recorded)) return false;
    part = std::move(next->recorded);
    reference = std::move(next->reference);
    return true;
  });
  return part;
}

std::vector<Observation> parts_of(const Observation& whole, int64_t count) {
  const int64_t elements = std::max(kSmallEnough, 2 * whole.test.shape().elements() / count);
  std::vector<Observation> parts;
  std::vector<Part> waiting;
  waiting.push_back({whole, reference_of(whole)});
  while (!waiting.empty()) {
    Part next = std::move(waiting.back());
    waiting.pop_back();
    std::vector<Part> halves = halves_of(next, elements);
    if (halves.empty()) parts.push_back(std::move(next.recorded));
    std::move(halves.rbegin(), halves.rend(), std::back_inserter(waiting));
  }
  return parts;
}

}  // namespace lastbit
