#include "fuzz/triage.h"

#include "fuzz/corpus.h"
#include "harness/same_cause.h"

namespace lastbit::fuzz {

void update(Record& record) {
  record.updated = milliseconds_now();
  Corpus::store(record);
}

bool Triage::add_failure(const Case& test, const Problem& problem, const std::set<std::string>& variants,
                         const std::string& origin, const Scene& scene) {
  const std::set<std::string> kernels = kernels_of(variants);
  std::unique_lock lock(mutex_);
  if (Bugs::Entry* entry = bugs_.explaining(test, problem, kernels)) {
    ++entry->cases;
    entry->record.problem.pattern += problem.pattern;
    if (entry->record.add_subject(scene.subject.info())) update(entry->record);
    return entry->record.known;
  }
  Record record{.test = test, .problem = problem, .origin = origin, .kernels = kernels};
  record.add_subject(scene.subject.info());
  save(record, scene.subject);
  return shrink_entry(bugs_.add(std::move(record), true), scene, lock).record.known;
}

void Triage::add_earlier(Record record, const Scene& scene) {
  std::unique_lock lock(mutex_);
  const bool is_back = std::exchange(record.fixed, false);
  record.merged &= !is_back;
  record.shrunk |= record.known;  // Its file is the user's, and stays.
  update(record);
  Bugs::Entry& entry = bugs_.add(std::move(record), is_back);
  if (!entry.record.shrunk) shrink_entry(entry, scene, lock);
}

Bugs::Entry& Triage::shrink_entry(Bugs::Entry& entry, const Scene& scene,
                                  std::unique_lock<std::mutex>& lock) {
  const Record first = entry.record;
  lock.unlock();
  Minimal minimal = minimize(first.test, first.problem, scene.space, scene.subject, scene.options);
  if (scene.options.must_stop()) return entry;
  const std::set<std::string> kernels = minimal.variants ? kernels_of(*minimal.variants) : first.kernels;
  lock.lock();

  // Other threads have added to the entry meanwhile.
  Bugs::Entry shrunk = entry;
  bugs_.remove(entry);
  Record& record = shrunk.record;
  minimal.problem.pattern = record.problem.pattern;
  record.test = std::move(minimal.smallest);
  record.problem = std::move(minimal.problem);
  record.origin = first.origin.substr(0, first.origin.find(';')) + minimal.caveat;
  record.shrunk = minimal.caveat.empty();
  record.kernels.insert(kernels.begin(), kernels.end());

  Bugs::Entry* kept = bugs_.explaining(record.test, record.problem, kernels);
  if (kept != nullptr && kept->record.shrunk) {
    kept->cases += shrunk.cases + 1;
    kept->record.problem.pattern += record.problem.pattern;
    kept->record.kernels.merge(record.kernels);
    for (const SubjectInfo& info : record.subjects) kept->record.add_subject(info);
    update(kept->record);
  } else {
    save(record, scene.subject);
    kept = &bugs_.add(std::move(record), shrunk.is_new);
    kept->cases = shrunk.cases;
  }
  if (kept->record.path != first.path) Corpus::remove(first);
  return *kept;
}

void Triage::save(Record& record, const Subject& subject) const {
  record.path = campaign_.save(record.test, record.problem, record.origin, subject.info()).path;
  update(record);
}

int64_t Triage::entries() const {
  const std::lock_guard lock(mutex_);
  return bugs_.size();
}

std::vector<Finding> Triage::findings() const {
  const std::lock_guard lock(mutex_);
  return bugs_.findings(campaign_);
}

}  // namespace lastbit::fuzz
