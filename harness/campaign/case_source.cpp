#include "harness/campaign/case_source.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/campaign/convention_hint.h"
#include "harness/draw/draw.h"
#include "harness/draw/draw_extents.h"
#include "harness/shrink/minimize.h"

namespace lastbit {
namespace {

// A value that shrinking made may also occur in the original by chance, so this errs on the side of caution.
Fact original_values(const Case& smallest, const Case& original) {
  int64_t nonzero = 0;
  int64_t remaining = 0;
  int64_t total = 0;
  for (const auto& [name, tensor] : smallest.inputs) {
    std::map<Code, int64_t> unseen;
    std::vector<bool> may_be_unseen(1 << 16);
    tensor.for_each([&, &small = tensor](int64_t line, int64_t col) {
      const Code code = small.at(line, col);
      if (code == 0) return;
      ++nonzero;
      ++unseen[code];
      may_be_unseen[code % may_be_unseen.size()] = true;
    });
    const Tensor& whole = original.inputs.at(name);
    total += whole.shape().elements();
    whole.for_each([&](int64_t line, int64_t col) {
      const Code code = whole.at(line, col);
      if (!may_be_unseen[code & 0xFFFF]) return;
      if (const auto seen = unseen.extract(code)) remaining += seen.mapped();
    });
  }
  const std::string share = remaining == 0 ? "none" : "at most " + with_commas(remaining);
  return {"original", text("this case has {}, and keeps {} of the {} given",
                           counted(nonzero, "non-zero element"), share, counted(total, "value"))};
}

}  // namespace

CaseSource drawn_source(const Space& space, std::uint64_t seed, int64_t count, double seconds, int series) {
  return with_convention_remarks({
      .op = space.op,
      .description = text("drawn from seed {}", seed),
      .count = count,
      .seconds = seconds,
      .largest_elements = largest_draw(space),
      .make = [=](int64_t index) { return draw(space, seed, index + (int64_t{series} << 56)); },
      .shrink_space = [=](const Case&) { return space; },
      .origin = [=](int64_t index) { return text("case {} of seed {}", index + 1, seed); },
  });
}

CaseSource given_source(const Space& space, std::vector<GivenCase> cases) {
  std::vector<double> elements_before{0};
  double largest = 0;
  std::vector<std::string> paths;
  for (const GivenCase& given : cases) {
    const TensorSpec main = given.params.op().tensors(given.params).front();
    const auto elements = static_cast<double>(main.shape.elements());
    largest = std::max(largest, elements);
    elements_before.push_back(elements_before.back() + elements + 1);
    const std::string& path = given.inputs.at(main.name).file->path();
    if (std::ranges::count(paths, path) == 0) paths.push_back(path);
  }
  const auto shared = std::make_shared<const std::vector<GivenCase>>(std::move(cases));
  return with_convention_remarks({
      .op = space.op,
      .description =
          "read from " +
          (paths.size() > 3 ? text("{} and {} more files", paths.front(), paths.size() - 1) : join(paths)),
      .kind = Run::Kind::given,
      .count = std::ssize(*shared),
      .largest_elements = largest,
      .make = [shared](int64_t index) { return (*shared)[index].load(); },
      .shrink_space = [=](const Case& failing) { return space.pinned_to(failing.params); },
      .origin = [shared](int64_t index) { return (*shared)[index].label; },
      .done_after =
          [elements_before](int64_t done) { return elements_before[done] / elements_before.back(); },
      .remarks = [](const Evidence& evidence) -> std::vector<Fact> {
        if (cost_of(evidence.smallest.params) > kLargestToShrink) return {};
        return {original_values(evidence.smallest, evidence.source.make(evidence.first_index))};
      },
  });
}

CaseSource sweep_source(const Params& params) {
  const Format& format = *params.op().tensors(params).front().format;
  const int64_t codes = int64_t{1} << format.storage_bits;
  const int64_t each = std::min<int64_t>(codes, 1 << 21);
  Params sized = params;
  for (const std::size_t i : params.op().extents()) sized.set(i, 1);
  sized.set(params.op().tensors(params).front().dims.back(), each);
  std::vector<std::string> settings;
  for (const Param& param : params.op().params) {
    if (param.kind != Param::Kind::extent) settings.push_back(param.name + "=" + params.spell(param.name));
  }
  return {
      .op = &params.op(),
      .description = text("all 2^{} inputs with {}", format.storage_bits, join(settings, " ")),
      .kind = Run::Kind::given,
      .count = codes / each,
      .largest_elements = static_cast<double>(each),
      .make =
          [=](int64_t index) {
            Case test{sized};
            const TensorSpec main = test.specs().front();
            Tensor& input = test.inputs.emplace(main.name, Tensor(*main.format, main.shape)).first->second;
            input.generate([&](int64_t, int64_t col) { return static_cast<Code>(index * each + col); });
            return test;
          },
      .shrink_space = [](const Case& failing) { return Space(failing.op()).pinned_to(failing.params); },
      .origin =
          [=](int64_t index) {
            return text("the inputs from 0x{:x} to 0x{:x}", index * each, (index + 1) * each - 1);
          },
  };
}

}  // namespace lastbit
