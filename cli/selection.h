// The OP... NAME=VALUES... part of a command line.
#pragma once

#include "cli/commands.h"
#include "harness/dump/dump.h"

namespace lastbit::cli {

struct Selection {
  std::vector<Space> spaces;  // One for each op.
  std::vector<std::string> settings;
  bool ops_were_named = false;
  std::vector<std::string> not_run;
};

// With no op named, it takes every op that accepts the settings. A setting applies to the ops that have a
// parameter of its name, and at least one must.
Selection select(const Options& options);

// For a command that takes exactly one op.
Space select_one(const Options& options, std::string_view command);

// For a command that takes one backend. With none named: the GPU if there is one, else the reference.
std::unique_ptr<Subject> open_one(const Options& options, std::string_view command);

// What --input and --got name.
Dump given_dump(const Space& space, const Options& options);

}  // namespace lastbit::cli
