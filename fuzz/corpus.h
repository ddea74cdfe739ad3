// The folder in which fuzzing keeps its state (docs/fuzzing.md). Each file is written whole, and is named by
// its contents or by its only writer, so any number of processes may share the folder with no lock.
#pragma once

#include <filesystem>

#include "fuzz/input.h"
#include "fuzz/record.h"
#include "harness/report.h"

namespace lastbit::fuzz {

// What one invocation of `lastbit fuzz` has done so far.
struct RunLog {
  std::vector<Run> runs;
  std::vector<std::string> not_run = {};
  int64_t shard = 1;
  int64_t shards = 1;
  int64_t started = 0;  // Both in milliseconds since 1970.
  int64_t updated = 0;
};

int64_t milliseconds_now();

class Corpus {
 public:
  // Creates the folder if need be. Throws if it cannot be written.
  static Corpus for_writing(const std::string& folder);
  // Throws unless fuzzing has used the folder.
  static Corpus for_reading(const std::string& folder);

  std::string findings_folder() const { return folder_ / "findings"; }

  std::vector<Input> inputs(const Op& op) const;
  void add_input(const Op& op, const Input& input) const;

  // Shrunk ones first. A saved case that has no record gets one that says what its note does.
  std::vector<Record> records(Ops ops) const;
  // The case must be saved already.
  static void store(const Record& record);
  static void remove(const Record& record);

  // By the invocation's name.
  std::map<std::string, RunLog> logs() const;
  void store_log(const std::string& name, const RunLog& log) const;

  // Adds what `other` has and this lacks, or has in an older state.
  void absorb(const Corpus& other, Ops ops) const;

 private:
  explicit Corpus(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path folder_;
};

}  // namespace lastbit::fuzz
