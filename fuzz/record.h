// What a corpus knows about one saved finding, beside the case itself.
#pragma once

#include "fuzz/subject_state.h"
#include "harness/files/case_file.h"

namespace lastbit::fuzz {

int64_t milliseconds_now();

struct Record {
  // From the case's file.
  std::string path;
  Case test;
  std::optional<KnownFailure> mark = {};

  Failure failure;
  std::string origin = {};
  std::vector<SubjectState> states = {};
  std::set<std::string> kernels = {};  // That ran in cases which fail in this way, if the subject tells.
  bool shrunk = false;                 // Or it is kept beside a shrunk copy.
  bool merged = false;                 // A merge has reported it.
  std::string caveat = {};             // On its shrinking, to follow `origin`.
  int64_t updated = 0;                 // Milliseconds since 1970, as are all times here.

  // Of the case's file as lastbit wrote it. A file with another digest is the user's.
  std::string digest = {};
  bool keep = false;  // It has failed in two ways, so no shrunk copy stands for it.
  // The files that it was shrunk from, each with the time up to which it stands for their failures.
  std::map<std::string, int64_t> shrunk_from = {};
  // The mark as it was last seen, and when it changed. They decide between copies that differ.
  std::string mark_digest = {};
  int64_t mark_changed = 0;

  // Whether it is known how often it fails. One that fails seldom cannot be shrunk.
  bool is_measured() const { return shrunk || failure.calls > 1; }
  bool is_open() const;
  bool is_open_on(const SubjectInfo& subject) const;
  // Those on which it fails, and its mark does not apply.
  std::vector<SubjectInfo> unmarked_subjects() const;

  void fail_on(const SubjectInfo& subject, Failure::Kind kind);
  void clear_on(const SubjectInfo& subject);

  // Takes in what another copy of the record knows.
  void join(const Record& other);
};

std::string to_json(const Record& record);

// Fills in all that is not from the case's file.
void read_record(std::string_view json, Record& record);

}  // namespace lastbit::fuzz
