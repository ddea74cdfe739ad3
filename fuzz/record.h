// What a corpus knows about one saved finding, beside the case itself.
#pragma once

#include "harness/case.h"
#include "harness/subject.h"
#include "harness/verdict.h"

namespace lastbit::fuzz {

struct Record {
  std::string path;  // Of the saved case.
  Case test;
  Problem problem;
  std::string origin = {};
  std::vector<SubjectInfo> subjects = {};  // Where it fails. Only names and plugins are kept.
  std::set<std::string> kernels = {};      // That ran in cases which fail in this way, if the subject tells.
  bool shrunk = false;
  bool fixed = false;   // It passed when it was last replayed.
  bool merged = false;  // A merge has reported it.
  bool known = false;   // The case is marked as a known failure.
  int64_t updated = 0;  // Milliseconds since 1970.

  // Whether the subject is new to it.
  bool add_subject(const SubjectInfo& info);
};

std::string to_json(const Record& record);

// Fills in all but the path and the case.
void read_record(std::string_view json, Record& record);

}  // namespace lastbit::fuzz
