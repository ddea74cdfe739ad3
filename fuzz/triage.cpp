#include "fuzz/triage.h"

#include <algorithm>
#include <filesystem>

#include "fuzz/findings.h"
#include "harness/base/text.h"
#include "harness/shrink/same_cause.h"

namespace lastbit::fuzz {

namespace {

void fold_into(CorpusEntries::Entry& kept, const CorpusEntries::Entry& other, const SubjectInfo& subject) {
  kept.cases += other.cases + 1;
  kept.record.failure.pattern += other.record.failure.pattern;
  kept.record.kernels.insert(other.record.kernels.begin(), other.record.kernels.end());
  kept.record.failure.calls = std::max(kept.record.failure.calls, other.record.failure.calls);
  kept.record.fail_on(subject, other.record.failure.kind);
  update(kept.record);
}

}  // namespace

void Triage::add_failure(Case test, Failure failure, const std::set<std::string>& variants,
                         const std::string& origin, const Scene& scene) {
  const std::set<std::string> kernels = kernels_of(variants);
  const SubjectInfo& subject = scene.subject.info();
  std::unique_lock lock(mutex_);
  CorpusEntries::Entry* entry = entries_.explaining(test, failure, subject, kernels);
  // A shrunk entry is never removed, so it outlasts the lock.
  if (entry != nullptr && !(entry->record.shrunk && has_other_cause(test, failure, scene, lock))) {
    ++entry->cases;
    entry->record.failure.pattern += failure.pattern;
    return;
  }
  Record record{.path = "", .test = test, .failure = failure, .origin = origin, .kernels = kernels};
  Scene apart = scene;
  if (entry != nullptr) {
    apart.options.is_marked = [&, &known = lookalikes_.at({&test.op(), &scene.subject})](
                                  const Case& smaller, const Verdict& verdict) {
      return scene.options.is_marked(smaller, verdict) || known.has_part_in(smaller, verdict);
    };
  }
  shrink_entry(save({std::move(record), true}, subject), apart, lock);
}

bool Triage::has_other_cause(Case& test, Failure& failure, const Scene& scene,
                             std::unique_lock<std::mutex>& lock) {
  if (failure.calls > 1 || !entries_.has_room_for(test, failure)) return false;
  Lookalikes& known =
      lookalikes_.try_emplace({&test.op(), &scene.subject}, scene.space, scene.subject, scene.options.check)
          .first->second;
  std::vector<std::pair<Case, Failure>> findings;
  for (const CorpusEntries::Entry* entry : entries_.shrunk_on(test.op(), scene.subject.info())) {
    const Failure& its = entry->record.failure;
    findings.emplace_back(entry->record.test, Failure{.kind = its.kind,
                                                      .tensor = its.tensor,
                                                      .symptom = its.symptom,
                                                      .element = its.element,
                                                      .calls = its.calls});
  }
  lock.unlock();
  for (const auto& [smallest, its] : findings) known.add(smallest, its);
  const bool is_other = known.has_other_cause(test, failure);
  lock.lock();
  return is_other;
}

CorpusEntries::Entry& Triage::add_earlier(CorpusEntries::Entry entry) {
  const std::lock_guard lock(mutex_);
  return entries_.add(std::move(entry));
}

void Triage::shrink_earlier(CorpusEntries::Entry& entry, const Scene& scene) {
  std::unique_lock lock(mutex_);
  shrink_entry(entry, scene, lock);
}

void Triage::shrink_entry(CorpusEntries::Entry& entry, const Scene& scene,
                          std::unique_lock<std::mutex>& lock) {
  if (entry.record.is_measured() || std::exchange(entry.is_being_shrunk, true)) return;
  const SubjectInfo& subject = scene.subject.info();
  const Record first = entry.record;
  lock.unlock();
  Minimal minimal = minimize(first.test, first.failure, scene.space, scene.subject, scene.options);
  lock.lock();
  if (scene.options.must_stop()) return;
  const std::set<std::string> kernels = minimal.variants ? kernels_of(*minimal.variants) : first.kernels;

  // Other threads have added to the entry meanwhile.
  Record& source = entry.record;
  minimal.failure.pattern = source.failure.pattern;
  Record record{.path = "",
                .test = std::move(minimal.smallest),
                .failure = std::move(minimal.failure),
                .origin = first.origin,
                .kernels = source.kernels,
                .shrunk = minimal.caveat.empty(),
                .caveat = minimal.caveat};
  record.kernels.insert(kernels.begin(), kernels.end());
  if (campaign_.path_for(record.test, record.failure) == source.path) {
    source.failure = std::move(record.failure);
    source.origin = record.origin;
    source.caveat = record.caveat;
    source.shrunk = record.shrunk;
    return update(source);
  }

  CorpusEntries::Entry shrunk{std::move(record), entry.is_new, entry.cases};
  CorpusEntries::Entry* kept =
      entries_.explaining(shrunk.record.test, shrunk.record.failure, subject, kernels, &entry);
  Case witness = shrunk.record.test;
  Failure its_failure = shrunk.record.failure;
  // Its passes would not show a rarer failure to be fixed.
  if (kept != nullptr && kept->record.shrunk && kept->why_open.empty() && shrunk.record.failure.calls <= 1 &&
      !has_other_cause(witness, its_failure, scene, lock)) {
    fold_into(*kept, shrunk, subject);
  } else {
    kept = &save(std::move(shrunk), subject);
  }

  const auto is_covered = [&](const SubjectState& state) { return !state.is_open() || state.is_on(subject); };
  const bool is_spare =
      !source.keep && std::ranges::all_of(source.states, is_covered) && is_untouched(source);
  entry.cases = 0;
  if (!is_spare) {
    source.shrunk = kept->record.shrunk;
    source.failure.calls = kept->record.failure.calls;
    return update(source);
  }
  kept->record.shrunk_from[std::filesystem::path(source.path).filename()] =
      std::ranges::max(source.states, {}, &SubjectState::failed).failed;
  update(kept->record);
  remove(source);
  entries_.remove(entry);
}

CorpusEntries::Entry& Triage::save(CorpusEntries::Entry entry, const SubjectInfo& subject) {
  const std::string path = campaign_.path_for(entry.record.test, entry.record.failure);
  if (CorpusEntries::Entry* earlier = entries_.saved_at(path)) {
    fold_into(*earlier, entry, subject);
    return *earlier;
  }
  entry.record.fail_on(subject, entry.record.failure.kind);
  // Listed first, so that it is reported even if it cannot be saved.
  CorpusEntries::Entry& added = entries_.add(std::move(entry));
  Record record = added.record;
  record.path = path;
  // The record comes first, so that a kill leaves no case that any kernel could clear.
  update(record);
  const Campaign::Saved saved =
      campaign_.save(record.test, record.failure, record.origin + record.caveat, subject);
  if (saved.path.empty()) fail("{}", saved.error);
  if (saved.is_new) record.digest = digest_of_file(path);
  record.keep = !saved.is_new;
  store(record);
  added.record = std::move(record);
  return added;
}

int64_t Triage::entries() const {
  const std::lock_guard lock(mutex_);
  return entries_.size();
}

std::vector<Finding> Triage::findings() const {
  const std::lock_guard lock(mutex_);
  return entries_.findings(campaign_);
}

}  // namespace lastbit::fuzz
