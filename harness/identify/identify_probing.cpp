// For an op that makes its own probes: they are read at one shape, and drawn cases confirm the reading.
#include <algorithm>

#include "harness/base/text.h"
#include "harness/draw/draw.h"
#include "harness/draw/draw_layouts.h"
#include "harness/identify/identify_reading.h"
#include "harness/model/probing.h"

namespace lastbit {
namespace {

Params with_settings(Params params, const std::vector<std::string>& settings) {
  for (const std::string& setting : settings) {
    const auto [name, word] = split_setting(setting);
    params.set(name, params.op().param(name).parse(word));
  }
  return params;
}

Params probed_call(Space space) {
  const Params usual = with_settings(Params(*space.op), space.op->probing->usual_shape);
  for (const std::size_t i : space.op->extents()) {
    if (!space.ties.contains(i))
      space.constraints[i] = ValueSet(
          space.constraints[i].empty() ? usual.at(i) : space.constraints[i].at_or_below(usual.at(i)));
  }
  return space.simplest();
}

class ProbedKernel {
 public:
  ProbedKernel(const Space& space, Subject& subject, const IdentifyOptions& options, Identification& found)
      : space_(space), subject_(subject), options_(options), found_(found) {}

  Tensors ask(const Params& call, const Tensors& inputs) {
    Case test{call, inputs};
    lay_out_simply(space_, test);
    Observation probe = observe(std::move(test), subject_, options_.check);
    if (!probe.answered()) {
      fail("{} did not answer a probe with {}. State what it takes with NAME=VALUES. It says: {}",
           subject_.info().label(), call.describe(), probe.failure.value_or(probe.refusal.value_or("")));
    }
    if (probe.failure) ++found_.failures[*probe.failure];
    ++found_.probes;
    return std::move(probe.outputs);
  }

  // Judges drawn inputs as if the call were `meant`. The kernel is still given `call`.
  std::pair<int64_t, std::optional<Witness>> wrong_answers(const Params& call, const Params& meant) {
    constexpr int64_t kConfirmations = 16;
    Space space = space_.pinned_to(meant);
    space.values = space.values.rest == Values::any ? PerTensor(Values::moderate) : space.values;
    for (const std::size_t i : space.op->extents()) space.constraints[i] = ValueSet(meant.at(i));
    std::pair<int64_t, std::optional<Witness>> wrong;
    for (int64_t index = 0; index < std::min(options_.probes, kConfirmations); ++index) {
      Case test = draw(space, options_.seed, index);
      Tensors outputs = ask(call, test.inputs);
      Expectations want = expectations(test.call(&outputs));
      TensorSpecs written = test.specs();
      std::erase_if(written, std::not_fn(&TensorSpec::is_written));
      const Reread read{std::move(test), std::move(outputs), std::move(want), written};
      const std::optional<Element> element = read.first_wrong();
      if (!element || wrong.first++ > 0) continue;
      wrong.second = {read.test,
                      {{describe_element(read.outputs, *element), "what was read",
                        read.want[element->tensor].describe(element->line, element->col)}}};
    }
    return wrong;
  }

 private:
  const Space& space_;
  Subject& subject_;
  const IdentifyOptions& options_;
  Identification& found_;
};

}  // namespace

Identification identify_by_probing(Space space, Subject& subject, const IdentifyOptions& options) {
  space.user_kernel = true;
  const Params call = probed_call(space);
  const Op& op = call.op();
  Identification found{.op = op.name, .backend = subject.info().label(), .call = call.describe()};
  ProbedKernel kernel(space, subject, options, found);
  const Measurements measured =
      op.probing->measure(call, [&](const Tensors& inputs) { return kernel.ask(call, inputs); });
  for (const auto& [name, help, values] : measured.readings) {
    using enum Reading::Kind;
    found.readings.push_back({name, help,
                              values.empty()       ? unmatched
                              : values.size() == 1 ? told
                                                   : open,
                              values});
  }
  bool is_first = true;
  for (const std::vector<std::string>& settings : measured.candidates) {
    const Params meant = with_settings(call, settings);
    if (!op.conflict_in(meant).empty()) continue;
    auto [wrong, example] = kernel.wrong_answers(call, meant);
    if (std::exchange(is_first, false) || wrong == 0) found.settings = settings;
    if (wrong == 0) break;
    if (found.unexplained == 0)
      std::tie(found.unexplained, found.unexplained_example) = std::pair(wrong, example);
  }
  return found;
}

}  // namespace lastbit
