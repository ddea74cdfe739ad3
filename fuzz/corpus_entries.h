// The list of a corpus's findings (docs/guides/fuzzing.md, "One entry a bug").
// harness/shrink/same_cause.cpp says when two failures are one bug.
#pragma once

#include <list>

#include "fuzz/record.h"
#include "harness/campaign/campaign.h"

namespace lastbit::fuzz {

class CorpusEntries {
 public:
  // One way in which a bug shows.
  struct Entry {
    Record record;
    bool is_new;
    int64_t cases = 0;          // Further failing cases of this run that it accounts for.
    std::string why_open = {};  // If this run could neither show it nor clear it.
    bool is_being_shrunk = false;
  };

  Entry& add(Entry entry);
  void remove(const Entry& entry);
  int64_t size() const { return std::ssize(entries_); }

  Entry* saved_at(const std::string& path);

  // The entry that accounts for this failure, if one does, so that it need not be shrunk.
  Entry* explaining(const Case& test, const Failure& failure, const SubjectInfo& subject,
                    const std::set<std::string>& kernels, const Entry* other_than = nullptr);

  // The shrunk entries of this op that are open on the subject.
  std::vector<const Entry*> shrunk_on(const Op& op, const SubjectInfo& subject) const;
  bool has_room_for(const Case& test, const Failure& failure) const;

  // One for each bug, new ones first.
  std::vector<Finding> findings(const Campaign& campaign) const;

 private:
  std::list<Entry> entries_;
};

}  // namespace lastbit::fuzz
