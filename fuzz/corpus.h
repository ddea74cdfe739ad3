// The folder in which fuzzing keeps its state (docs/guides/fuzzing.md). Each file is written whole, and is
// named by its contents or by its only writer, or is joined with what it replaces, so any number of processes
// may share the folder with no lock.
#pragma once

#include <filesystem>

#include "fuzz/input.h"
#include "harness/report/report.h"

namespace lastbit::fuzz {

// What one invocation of `lastbit fuzz` has done so far.
struct RunLog {
  std::vector<Run> runs;  // None if it did not get as far as opening its kernels.
  std::vector<std::string> not_run = {};
  int64_t shard = 1;
  int64_t shards = 1;
  int64_t started = 0;  // Both in milliseconds since 1970.
  int64_t updated = 0;
  bool merged = false;  // A merge has reported all of it.
};

// A Python function that has a corpus of its own inside another, so that no other can clear its findings.
struct Function {
  std::string test;              // That fuzzes it, if any.
  std::string replay_arguments;  // As python_replay_with() takes them.
};

class Corpus {
 public:
  // Creates the folder if need be. Throws if it cannot be written.
  static Corpus for_writing(const std::string& folder);
  // Throws unless fuzzing has used the folder.
  static Corpus for_reading(const std::string& folder);
  // For writing, inside `folder`.
  static Corpus for_function(const std::string& folder, const std::string& name, const Function& function);

  // The corpora inside this one, by name.
  std::map<std::string, std::pair<Corpus, Function>> functions() const;

  std::string folder() const { return folder_; }
  std::string findings_folder() const { return folder_ / "findings"; }

  std::vector<Input> inputs(const std::string& op) const;
  void add_input(const std::string& op, const Input& input) const;

  // By the invocation's name.
  std::map<std::string, RunLog> logs() const;
  void store_log(const std::string& name, const RunLog& log) const;
  void remove_log(const std::string& name) const;
  void note_merged(const std::string& name, const RunLog& log) const;

  // Adds what `other` has and this lacks, or has in an older state, its functions too.
  void absorb(const Corpus& other, Ops ops) const;

 private:
  explicit Corpus(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path folder_;
};

}  // namespace lastbit::fuzz
