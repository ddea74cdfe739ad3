// The program's entry, and its standard streams. Its commands and options are in grammar.cpp.
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "cli/commands.h"
#include "cli/grammar.h"
#include "harness/base/text.h"

namespace lastbit::cli {

void print(const std::string& results) {
  if (std::fputs(results.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    fail("cannot write the results: {}", std::strerror(errno));
  }
}

void print_error(std::string_view message) {
  std::fprintf(stderr, "lastbit: %s\n", printable(message).c_str());
}

}  // namespace lastbit::cli

int main(int argc, char** argv) {
  // A file-size limit then gives an error that we report, with the partial file removed.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);  // Likewise for a closed pipe, so that the report's files are still written.
  try {
    return lastbit::cli::run_program(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("lastbit: out of memory\n", stderr);
  } catch (const std::exception& error) {
    lastbit::cli::print_error(error.what());
  }
  return static_cast<int>(lastbit::Status::not_run);
}
