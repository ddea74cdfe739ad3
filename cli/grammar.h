#pragma once

namespace lastbit::cli {

// Reads the command line and runs its command. Returns the exit status, or throws Error.
int run_program(int argc, char** argv);

}  // namespace lastbit::cli
