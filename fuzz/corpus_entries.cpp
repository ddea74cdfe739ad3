#include "fuzz/corpus_entries.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/shrink/same_cause.h"

namespace lastbit::fuzz {
namespace {

// A failure that shrinks differently each time must not take the whole night.
constexpr int kMostEntriesASignature = 8;

bool same_signature(const Record& record, const Case& test, const Failure& failure) {
  return &record.test.op() == &test.op() && record.failure.signature() == failure.signature();
}

bool same_bug(const Record& one, const Record& other) {
  // A case that no run has tried has only its note for a headline.
  if (one.updated == 0 || other.updated == 0)
    return &one.test.op() == &other.test.op() && one.failure.headline == other.failure.headline;
  if (!one.shrunk || !other.shrunk) return same_signature(one, other.test, other.failure);
  return same_cause({one.test, one.failure, one.kernels}, {other.test, other.failure, other.kernels});
}

Finding finding_of(const std::vector<const CorpusEntries::Entry*>& entries, const Campaign& campaign) {
  const Record& first = entries.front()->record;
  Failure failure = first.failure;
  std::vector<SubjectInfo> seen_on;
  int64_t cases = 0;
  for (const CorpusEntries::Entry* entry : entries) {
    cases += entry->cases;
    for (const SubjectInfo& info : entry->record.unmarked_subjects()) {
      if (!info.name.empty() && std::ranges::count(seen_on, info.label(), &SubjectInfo::label) == 0)
        seen_on.push_back(info);
    }
    if (entry != entries.front())
      failure.facts.push_back(
          {"also", text("{}, in {}", entry->record.failure.headline, entry->record.path)});
    if (!entry->why_open.empty()) failure.facts.push_back({"open", entry->why_open});
  }
  const std::vector<SubjectInfo> subjects = first.unmarked_subjects();
  return {first.test.op().name,
          seen_on,
          failure,
          describe_case(first.test),
          first.origin + first.caveat + (cases > 0 ? text(", and {} more", with_commas(cases)) : ""),
          first.path,
          first.path.empty()
              ? ""
              : campaign.replay_command(first.path, subjects.empty() ? SubjectInfo() : subjects.front()),
          std::ranges::all_of(entries, &CorpusEntries::Entry::is_new)};
}

}  // namespace

CorpusEntries::Entry& CorpusEntries::add(Entry entry) { return entries_.emplace_back(std::move(entry)); }

void CorpusEntries::remove(const Entry& entry) {
  entries_.remove_if([&](const Entry& listed) { return &listed == &entry; });
}

CorpusEntries::Entry* CorpusEntries::saved_at(const std::string& path) {
  const auto found = std::ranges::find(entries_, path, [](const Entry& entry) { return entry.record.path; });
  return found == entries_.end() ? nullptr : &*found;
}

CorpusEntries::Entry* CorpusEntries::explaining(const Case& test, const Failure& failure,
                                                const SubjectInfo& subject,
                                                const std::set<std::string>& kernels,
                                                const Entry* other_than) {
  int alike = 0;
  for (Entry& entry : entries_) {
    const Record& record = entry.record;
    if (&entry == other_than) continue;
    // The case of another kernel's bug may pass on this one, and would then be taken for a fix.
    if (!same_signature(record, test, failure) || !record.is_open_on(subject)) continue;
    const bool accounts_for_it =
        needs_no_more_than(record.test, test) && std::ranges::includes(record.kernels, kernels);
    if (!record.shrunk || accounts_for_it || ++alike == kMostEntriesASignature) return &entry;
  }
  return nullptr;
}

std::vector<const CorpusEntries::Entry*> CorpusEntries::shrunk_on(const Op& op,
                                                                  const SubjectInfo& subject) const {
  std::vector<const Entry*> found;
  for (const Entry& entry : entries_) {
    const Record& record = entry.record;
    if (record.shrunk && &record.test.op() == &op && record.is_open_on(subject)) found.push_back(&entry);
  }
  return found;
}

bool CorpusEntries::has_room_for(const Case& test, const Failure& failure) const {
  return std::ranges::count_if(entries_, [&](const Entry& entry) {
           return same_signature(entry.record, test, failure);
         }) < kMostEntriesASignature;
}

std::vector<Finding> CorpusEntries::findings(const Campaign& campaign) const {
  // The simplest entry of a bug stands for it.
  std::vector<const Entry*> in_order(entries_.size());
  std::ranges::transform(entries_, in_order.begin(), [](const Entry& entry) { return &entry; });
  std::ranges::stable_sort(in_order, {}, [](const Entry* entry) {
    const Record& record = entry->record;
    return std::tuple(!record.shrunk, changed_parameters(record.test).size(), cost_of(record.test.params));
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
