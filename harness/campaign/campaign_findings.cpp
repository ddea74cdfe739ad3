// Turns a run's failures into findings: shrunk, one for each cause, and saved.
#include <algorithm>
#include <filesystem>

#include "harness/base/files.h"
#include "harness/base/progress.h"
#include "harness/base/text.h"
#include "harness/campaign/campaign.h"
#include "harness/campaign/case_origin.h"
#include "harness/shrink/minimize.h"
#include "harness/shrink/same_cause.h"

namespace lastbit {
namespace {

namespace fs = std::filesystem;

// The failures of one run that have one cause.
struct Cause {
  Minimal minimal;
  std::string first_seen;
  int64_t cases;
  std::size_t place = 0;  // Of its finding in the report.
  KnownTriggers needs = {};

  ShrunkFailure shrunk() const {
    return {minimal.smallest, minimal.failure,
            kernels_of(minimal.variants.value_or(std::set<std::string>()))};
  }
  std::string origin() const {
    return first_seen + (cases > 1 ? text(", and {} more", with_commas(cases - 1)) : "") + minimal.caveat;
  }
  void absorb(const Cause& other, Finding& finding) {
    const Failure& failure = other.minimal.failure;
    if (failure.tensor == finding.failure.tensor) finding.failure.pattern += failure.pattern;
    if (failure.headline != finding.failure.headline)
      finding.failure.facts.push_back(
          {"also", text("{}, in {}", failure.headline, counted(other.cases, "case"))});
    cases += other.cases;
    finding.origin = origin();
  }
};

// Null if `cause` is a new one.
Cause* find_same(std::vector<Cause>& known, Cause& cause, const Space& space, Subject& subject,
                 const CheckOptions& options) {
  if (!cause.minimal.variants) return nullptr;
  const auto passes = [&](const Case& test) { return check(test, subject, options).passed(); };
  const auto same = std::ranges::find_if(known, [&](Cause& other) {
    return other.minimal.caveat.empty() &&
           (same_cause(other.shrunk(), cause.shrunk()) ||
            need_the_same(other.shrunk(), other.needs, cause.shrunk(), cause.needs, space, passes));
  });
  return same == known.end() ? nullptr : &*same;
}

// A name picks the same configuration when its list has been edited, and a turn does not. A kernel that died
// has told no names.
Case as_saved(Case test, const Failure& failure) {
  test.config.named.insert(failure.configs.begin(), failure.configs.end());
  if (failure.kind != Failure::Kind::crash && failure.kind != Failure::Kind::timeout) test.config.turn = 0;
  return test;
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
  // One code off is the least telling sign of a fault, and the first sign stands for the rest.
  if (trial.source.op->definition)
    std::ranges::stable_partition(sightings,
                                  [](const Sighting& one) { return one.failure.severity != Severity::near; });
  std::vector<Cause> causes;
  const auto add = [&](Sighting& sighting) {
    const Progress progress(
        text("shrinking a finding of {} on {}", trial.source.op->name, trial.subject.info().name));
    Case first = sighting.unmarked ? std::move(*sighting.unmarked) : trial.source.make(sighting.index);
    const std::string first_seen =
        text("{} ({})", trial.source.origin(sighting.index), first.shape().describe());
    const Space space = trial.source.shrink_space(first);
    Cause cause{options_.shrink
                    ? minimize(std::move(first), sighting.failure, space, trial.subject, minimizing)
                    : Minimal{std::move(first), sighting.failure, "; not shrunk"},
                first_seen, sighting.cases, report_.findings.size()};
    const Case& smallest = cause.minimal.smallest;
    const Failure& failure = cause.minimal.failure;
    const bool is_small = cost_of(smallest.params) <= kLargestToShrink;
    Cause* const same = find_same(causes, cause, space, trial.subject,
                                  with_short_timeout(options_.check, trial.usual_seconds));
    if (is_small)
      shrunk_.push_back({smallest, failure.signature(), same == nullptr ? cause.place : same->place});
    if (same != nullptr) return same->absorb(cause, report_.findings[same->place]);

    Finding finding{trial.source.op->name, {trial.subject.info()}, failure};
    if (trial.source.remarks) {
      const Evidence evidence{trial.source,     trial.subject,  options_.check, space,  sighting.index,
                              sighting.indexes, sighting.cases, smallest,       failure};
      for (Fact& remark : trial.source.remarks(evidence)) finding.failure.facts.push_back(std::move(remark));
    }
    finding.setup = describe_case(smallest);
    finding.origin = cause.origin();
    Finding& listed = report_.findings.emplace_back(std::move(finding));
    if (is_small) save(smallest, trial.subject.info(), listed);
    causes.push_back(std::move(cause));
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
  const std::string contents = to_json(SavedCase{.test = as_saved(test, failure), .calls = failure.calls});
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
    write_file(path, to_json(SavedCase{as_saved(test, failure),
                                       // A user may change a reference, and that is no finding.
                                       test.op().definition ? Tensors() : reference_outputs(test),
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
