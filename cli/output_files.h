#pragma once

#include "cli/commands.h"

namespace lastbit::cli {

// Throws if the command would write over a file that it reads, or write two results to one file.
// `cases` are the saved cases that it reads, or folders of them.
void require_separate_outputs(const Options& options, const std::vector<std::string>& cases);

}  // namespace lastbit::cli
