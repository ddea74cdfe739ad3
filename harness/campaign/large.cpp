#include "harness/campaign/large.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/campaign/large_cases.h"
#include "harness/judge/arena.h"

namespace lastbit {
namespace {

struct Part {
  std::string name;
  int64_t cases;
  std::function<Case(int64_t)> make;
  bool is_needed;  // Without it the tier has not run.
  double largest_elements = 0;
};

void add_empty_run(Campaign& campaign, const Space& space, const Subject& subject, const std::string& name,
                   const std::string& reason) {
  Run run(*space.op, subject.info(), name);
  run.notes.push_back(reason);
  campaign.add_run(std::move(run));
}

void run_part(Campaign& campaign, const Space& space, Subject& subject, std::uint64_t seed,
              const Part& part) {
  try {
    part.make(0);
  } catch (const Error& error) {
    if (part.is_needed) return add_empty_run(campaign, space, subject, part.name, error.what());
    return campaign.report().not_run.push_back(
        text("{} on {} {}: {}", space.op->name, subject.info().label(), part.name, error.what()));
  }
  CaseSource source = drawn_source(space, seed, part.cases, 0);
  source.description += ", " + part.name;
  source.largest_elements = std::max(source.largest_elements, part.largest_elements);
  source.make = part.make;
  source.origin = [&](int64_t index) { return text("case {} of seed {}, {}", index + 1, seed, part.name); };
  source.remarks = [](const Evidence& evidence) -> std::vector<Fact> {
    const Case& smallest = evidence.smallest;
    if (plan_invocation(smallest, Poison::ones).large_tensors.empty()) return {};
    return {{"hint", "it passes at a smaller size: suspect an offset or a count that is held in 32 bits"}};
  };
  campaign.run(source, subject);
}

}  // namespace

void run_large(Campaign& campaign, const Space& space, Subject& subject, const LargeOptions& options) {
  const SubjectInfo& info = subject.info();
  if (!info.abilities.large_tensors)
    return add_empty_run(campaign, space, subject, "large", "this subject cannot be given large tensors");
  const auto note_not_run = [&](const std::string& note) {
    std::vector<std::string>& not_run = campaign.report().not_run;
    if (std::ranges::count(not_run, note) == 0) not_run.push_back(note);
  };
  if (space.layouts.any_is(needs_strides)) note_not_run("strides beyond a pitch: large cases lie in rows");
  const bool on_device = !info.device.empty();
  const std::uint64_t seed = options.seed;
  run_part(campaign, space, subject, seed,
           {"with huge pitches", ceil_div(options.cases, on_device ? 4 : 1),
            [&](int64_t index) { return draw_with_huge_pitch(space, seed, index, on_device); },
            !on_device || !space.op->axes});
  if (!on_device) return note_not_run(text("over 2^31 elements on {}: that needs a device", info.label()));
  if (space.op->definition)
    return note_not_run("over 2^31 elements: the reference of your own op would have to compute them all");
  if (!space.op->axes)
    return note_not_run(text("over 2^31 elements: {} has no extent to stretch", space.op->name));
  for (const int bits : {31, 32}) {
    run_part(campaign, space, subject, seed,
             {text("past 2^{}", bits), ceil_div(options.cases, 20),
              [&](int64_t index) { return draw_stretched(space, seed + bits, index, bits); }, true, 1 << 21});
  }
  run_part(campaign, space, subject, seed,
           {"filling the device", ceil_div(options.cases, 100),
            [&](int64_t index) { return draw_device_filling(space, seed, index); }, false, 1 << 23});
}

}  // namespace lastbit
