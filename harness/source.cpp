#include "harness/source.h"

#include <algorithm>

#include "harness/draw.h"
#include "harness/text.h"

namespace lastbit {

CaseSource drawn_source(const Space& space, std::uint64_t seed, int64_t count, double seconds) {
  return {
      .op = space.op,
      .description = text("drawn from seed {}", seed),
      .count = count,
      .seconds = seconds,
      .largest_elements = largest_draw(space),
      .make = [=](int64_t index) { return draw(space, seed, index); },
      .shrink_space = [=](const Case&) { return space; },
      .origin = [=](int64_t index) { return text("case {} of seed {}", index + 1, seed); },
  };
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
  return {
      .op = space.op,
      .description = "read from " + join(paths),
      .count = std::ssize(*shared),
      .largest_elements = largest,
      .make = [shared](int64_t index) { return (*shared)[index].load(); },
      .shrink_space = [=](const Case& failing) { return space.pinned_to(failing.params); },
      .origin = [shared](int64_t index) { return (*shared)[index].label; },
      .done_after =
          [elements_before](int64_t done) { return elements_before[done] / elements_before.back(); },
  };
}

CaseSource sweep_source(const Params& params) {
  const Format& format = *params.op().tensors(params).front().format;
  const int64_t codes = int64_t{1} << format.storage_bits;
  const int64_t each = std::min<int64_t>(codes, 1 << 21);
  Params sized = params;
  sized.set("rows", 1);
  sized.set("cols", each);
  std::vector<std::string> settings;
  for (const Param& param : params.op().params) {
    if (param.kind != Param::Kind::extent) settings.push_back(param.name + "=" + params.spell(param.name));
  }
  return {
      .op = &params.op(),
      .description = text("all 2^{} inputs with {}", format.storage_bits, join(settings, " ")),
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
