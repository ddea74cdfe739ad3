#include "fuzz/bugs.h"

#include <algorithm>

#include "harness/same_cause.h"
#include "harness/text.h"

namespace lastbit::fuzz {
namespace {

// A failure that shrinks differently each time must not take the whole night.
constexpr int kMostEntriesASignature = 8;

bool same_signature(const Record& record, const Case& test, const Problem& problem) {
  return &record.test.op() == &test.op() && record.problem.signature() == problem.signature();
}

bool same_bug(const Record& one, const Record& other) {
  // A kill may leave a case without its record, and so with only a headline.
  if (one.subjects.empty() || other.subjects.empty())
    return &one.test.op() == &other.test.op() && one.problem.headline == other.problem.headline;
  if (!one.shrunk || !other.shrunk) return same_signature(one, other.test, other.problem);
  return same_cause({one.test, one.problem, one.kernels}, {other.test, other.problem, other.kernels});
}

Finding finding_of(const std::vector<const Bugs::Entry*>& entries, const Campaign& campaign) {
  const Record& first = entries.front()->record;
  Record all = first;
  int64_t cases = 0;
  for (const Bugs::Entry* entry : entries) {
    cases += entry->cases;
    for (const SubjectInfo& info : entry->record.subjects) all.add_subject(info);
    if (entry != entries.front())
      all.problem.facts.push_back(
          {"also", text("{}, in {}", entry->record.problem.headline, entry->record.path)});
  }
  std::vector<std::string> backends(all.subjects.size());
  std::ranges::transform(all.subjects, backends.begin(), &SubjectInfo::label);
  return {
      first.test.op().name,
      backends,
      all.problem,
      describe_case(first.test),
      first.origin + (cases > 0 ? text(", and {} more", with_commas(cases)) : ""),
      first.path,
      campaign.replay_command(first.path, first.subjects.empty() ? SubjectInfo() : first.subjects.front()),
      std::ranges::all_of(entries, &Bugs::Entry::is_new)};
}

}  // namespace

Bugs::Entry& Bugs::add(Record record, bool is_new) {
  return entries_.emplace_back(Entry{std::move(record), is_new});
}

void Bugs::remove(const Entry& entry) {
  entries_.remove_if([&](const Entry& listed) { return &listed == &entry; });
}

Bugs::Entry* Bugs::explaining(const Case& test, const Problem& problem,
                              const std::set<std::string>& kernels) {
  int alike = 0;
  for (Entry& entry : entries_) {
    const Record& record = entry.record;
    if (!same_signature(record, test, problem)) continue;
    const bool accounts_for_it =
        needs_no_more_than(record.test, test) && std::ranges::includes(record.kernels, kernels);
    if (!record.shrunk || accounts_for_it || ++alike == kMostEntriesASignature) return &entry;
  }
  return nullptr;
}

std::vector<Finding> Bugs::findings(const Campaign& campaign) const {
  // The simplest entry of a bug stands for it.
  std::vector<const Entry*> in_order(entries_.size());
  std::ranges::transform(entries_, in_order.begin(), [](const Entry& entry) { return &entry; });
  std::erase_if(in_order, [](const Entry* entry) { return entry->record.known; });
  std::ranges::stable_sort(in_order, {}, [](const Entry* entry) {
    const Record& record = entry->record;
    return std::tuple(!record.shrunk, changed_parameters(record.test).size(), record.test.shape().elements());
  });
  std::vector<std::vector<const Entry*>> bugs;
  for (const Entry* entry : in_order) {
    const auto bug = std::ranges::find_if(bugs, [&](const auto& entries) {
      return std::ranges::any_of(entries,
                                 [&](const Entry* other) { return same_bug(entry->record, other->record); });
    });
    (bug == bugs.end() ? bugs.emplace_back() : *bug).push_back(entry);
  }
  std::vector<Finding> findings;
  findings.reserve(bugs.size());
  for (const auto& entries : bugs) findings.push_back(finding_of(entries, campaign));
  std::ranges::stable_partition(findings, [](const Finding& finding) { return finding.is_new == true; });
  return findings;
}

}  // namespace lastbit::fuzz
