// Turns a run's failures into findings: shrunk, one for each cause, and saved.
#include <algorithm>
#include <filesystem>

#include "harness/base/files.h"
#include "harness/base/progress.h"
#include "harness/base/text.h"
#include "harness/campaign/campaign.h"
#include "harness/campaign/case_origin.h"
#include "harness/draw/in_space.h"
#include "harness/shrink/minimize.h"
#include "harness/shrink/same_cause.h"

namespace lastbit {
namespace {

namespace fs = std::filesystem;

struct Cause {
  Case smallest;
  Finding finding;
  std::set<std::string> kernels;
  std::optional<std::vector<Trigger>> triggers = {};  // Found when they are first needed.
};

// A fault that spoils values does so by a little in one case and by much in the next. Two such failures have
// one cause if they need the same things: whatever one cannot do without also mends the other when it goes.
bool need_the_same(Cause& one, Cause& other, const Space& space,
                   const std::function<bool(const Case&)>& passes) {
  const Failure& a = one.finding.failure;
  const Failure& b = other.finding.failure;
  // A tile of -Inf and a row that +Inf poisons both need an infinity, and only one of them is a convention.
  const bool has_other_specials = a.specials.has_inf() && b.specials.has_inf() && a.specials != b.specials;
  if (!a.element || !b.element || a.calls > 1 || b.calls > 1 || has_other_specials ||
      changed_parameters(one.smallest) != changed_parameters(other.smallest) ||
      std::max(cost_of(one.smallest.params), cost_of(other.smallest.params)) > kLargestToShrink) {
    return false;
  }
  const auto mends = [&](Cause& by, const Case& test) {
    if (!by.triggers) by.triggers = find_triggers(by.smallest, space, passes);
    return std::ranges::all_of(*by.triggers, [&](const Trigger& trigger) {
      const std::optional<Case> without = trigger.removed_from(test);
      return without && in_space(space, *without) && passes(*without);
    });
  };
  return (mends(one, other.smallest) && !one.triggers->empty() && mends(other, one.smallest)) ||
         // A fault that needs nothing shows in every case, and so in the other too.
         (one.triggers->empty() && a.tensor == b.tensor &&
          (one.smallest.zero_gaps.empty() ? cost_of(one.smallest.params) <= cost_of(other.smallest.params)
                                          : !other.smallest.zero_gaps.empty()));
}

void absorb(Finding& finding, const Finding& other, int64_t cases) {
  if (other.failure.tensor == finding.failure.tensor) finding.failure.pattern += other.failure.pattern;
  if (other.failure.headline != finding.failure.headline) {
    finding.failure.facts.push_back(
        {"also", text("{}, in {}", other.failure.headline, counted(cases, "case"))});
  }
}

}  // namespace

// A bug in shared source shows on each backend, and is one finding.
bool Campaign::add_to_other_backend(const Trial& trial, const Sighting& sighting) {
  const std::string signature = sighting.failure.signature();
  const std::string backend = trial.subject.info().label();
  for (const auto& [test, its_signature, place] : shrunk_) {
    Finding& earlier = report_.findings[place];
    if (&test.op() != trial.source.op || its_signature != signature ||
        earlier.subjects.front().label() == backend ||
        check(test, trial.subject, with_short_timeout(options_.check, trial.usual_seconds)).find(signature) ==
            nullptr) {
      continue;
    }
    if (sighting.failure.tensor == earlier.failure.tensor)
      earlier.failure.pattern += sighting.failure.pattern;
    if (earlier.was_seen_on(backend)) return true;
    if (earlier.subjects.size() == 1)
      earlier.origin = text("on {}, {}", earlier.subjects.front().label(), earlier.origin);
    earlier.origin += text("; on {}, {}", backend, counted(sighting.cases, "case"));
    earlier.subjects.push_back(trial.subject.info());
    return true;
  }
  return false;
}

void Campaign::add_findings(const Trial& trial, std::vector<Sighting> sightings) {
  MinimizeOptions minimizing{options_.check, trial.usual_seconds};
  if (trial.marks != nullptr) {
    minimizing.is_marked = std::bind_front(&Marks::has_part_in, trial.marks);
  }
  const auto passes = [&](const Case& test) {
    return check(test, trial.subject, with_short_timeout(options_.check, trial.usual_seconds)).passed();
  };

  struct Group {
    Cause cause;
    std::size_t place;
    std::string first_seen;
    std::string caveat;
    int64_t cases;
    std::string origin() const {
      return first_seen + (cases > 1 ? text(", and {} more", with_commas(cases - 1)) : "") + caveat;
    }
  };
  std::vector<Group> groups;
  const auto add = [&](Sighting& sighting) {
    const Progress progress(
        text("shrinking a finding of {} on {}", trial.source.op->name, trial.subject.info().name));
    Case first = sighting.unmarked ? std::move(*sighting.unmarked) : trial.source.make(sighting.index);
    const std::string first_seen =
        text("{} ({})", trial.source.origin(sighting.index), first.shape().describe());
    const Space space = trial.source.shrink_space(first);
    Minimal minimal = options_.shrink
                          ? minimize(std::move(first), sighting.failure, space, trial.subject, minimizing)
                          : Minimal{std::move(first), sighting.failure, "; not shrunk"};
    Cause cause{std::move(minimal.smallest),
                {trial.source.op->name, {trial.subject.info()}, std::move(minimal.failure)},
                kernels_of(minimal.variants.value_or(std::set<std::string>()))};
    Finding& finding = cause.finding;
    const bool is_small = cost_of(cause.smallest.params) <= kLargestToShrink;
    auto group = std::ranges::find_if(groups, [&](Group& other) {
      Cause& known = other.cause;
      return minimal.variants && other.caveat.empty() &&
             (same_cause({known.smallest, known.finding.failure, known.kernels},
                         {cause.smallest, finding.failure, cause.kernels}) ||
              need_the_same(known, cause, space, passes));
    });
    if (is_small)
      shrunk_.push_back({cause.smallest, finding.failure.signature(),
                         group == groups.end() ? report_.findings.size() : group->place});
    if (group != groups.end()) {
      group->cases += sighting.cases;
      absorb(report_.findings[group->place], finding, sighting.cases);
      report_.findings[group->place].origin = group->origin();
      return;
    }
    if (trial.source.remarks) {
      const Evidence evidence{trial.source,   trial.subject,  options_.check,
                              space,          sighting.index, sighting.indexes,
                              sighting.cases, cause.smallest, finding.failure};
      for (Fact& remark : trial.source.remarks(evidence)) finding.failure.facts.push_back(std::move(remark));
    }
    Group& added = groups.emplace_back(
        Group{std::move(cause), report_.findings.size(), first_seen, minimal.caveat, sighting.cases});
    Finding& listed = report_.findings.emplace_back(added.cause.finding);
    listed.setup = describe_case(added.cause.smallest);
    listed.origin = added.origin();
    if (is_small) save(added.cause.smallest, trial.subject.info(), listed);
  };

  for (Sighting& sighting : sightings) {
    const std::size_t before = report_.findings.size();
    if (!add_to_other_backend(trial, sighting)) add(sighting);
    // The case as it was drawn stays if the shrunk one could not be saved.
    const bool is_needed = std::ranges::count(report_.findings, sighting.unshrunk_path, &Finding::path) > 0 ||
                           (report_.findings.size() > before && report_.findings.back().path.empty());
    std::error_code ignored;
    if (!is_needed) fs::remove(sighting.unshrunk_path, ignored);
  }
}

std::string Campaign::path_for(const Case& test, const Failure& failure) const {
  // Named by its contents, so that finding it again adds no file.
  const std::string contents = to_json(SavedCase{.test = test, .calls = failure.calls});
  for (std::uint64_t digest = hash(hash(0, failure.signature()), contents);; digest = hash(digest, 0)) {
    const std::string path = fs::path(options_.findings_folder) /
                             text("{}-{}-{:010x}.json", test.op().name, failure.kind_name(), digest >> 24);
    std::error_code ignored;
    if (!fs::exists(path, ignored)) return path;
    try {
      if (to_json(SavedCase{.test = load_case({&test.op(), 1}, path).test, .calls = failure.calls}) ==
          contents)
        return path;
    } catch (const Error&) {
      continue;  // Somebody has edited it.
    }
  }
}

Campaign::Saved Campaign::save(const Case& test, const Failure& failure, const std::string& origin,
                               const SubjectInfo& info) const {
  std::error_code error;
  fs::create_directories(options_.findings_folder, error);
  if (error)
    return {"",
            text("cannot create the folder {} for findings: {}", options_.findings_folder, error.message())};
  const std::string path = path_for(test, failure);
  if (fs::exists(path, error)) return {path};
  try {
    write_file(path, to_json(SavedCase{test,
                                       reference_outputs(test),
                                       failure.headline,
                                       describe_source(info, options_.python_replay != nullptr, origin),
                                       {},
                                       failure.calls}));
  } catch (const Error& refusal) {
    return {"", refusal.what()};
  }
  return {path, "", true};
}

void Campaign::save(const Case& test, const SubjectInfo& info, Finding& finding) const {
  const Saved saved = save(test, finding.failure, finding.origin, info);
  finding.path = saved.path;
  if (saved.path.empty()) return finding.failure.facts.push_back({"not saved", saved.error});
  finding.replay_command = replay_command(saved.path, info);
}

std::string Campaign::replay_command(const std::string& path, const SubjectInfo& info) const {
  if (options_.python_replay) return options_.python_replay(path);
  const auto as_operand = [](const std::string& file) {
    return shell_quote(file.starts_with('-') ? "./" + file : file);
  };
  std::string command = shell_quote(options_.program) + " replay " + as_operand(path);
  if (!info.plugin.empty()) command += " --plugin " + as_operand(info.plugin);
  if (!info.name.empty()) command += " --backend " + shell_quote(info.name);
  if (options_.check.timeout_seconds != CheckOptions{}.timeout_seconds) {
    command += text(" --timeout {}", options_.check.timeout_seconds);
  }
  if (!options_.in_place.empty()) command += " --in-place " + shell_quote(spell(options_.in_place));
  if (!options_.allowed_hazards.empty()) command += " --allow " + join(options_.allowed_hazards, ",");
  return command + (options_.check.exact_allocations ? " --exact-allocations" : "");
}

}  // namespace lastbit
