// `lastbit check` inside a GoogleTest test. Link the test to a target that lastbit_add_plugin made:
//
//   TEST(Quantize, IsExact) { EXPECT_KERNEL_PASSES(my_plugin, "mx_quantize preset=ocp dtype=bf16"); }
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <iomanip>
#include <sstream>
#include <string>
#include <vector>

namespace lb {

struct CheckRun {
  int status;  // 0: passed. 1: a finding. Anything else: it could not run.
  std::string report;

  bool found_no_gpu() const {
    return status == 2 && report.find("no backend can run here") != std::string::npos;
  }

  testing::AssertionResult passed() const {
    return (status == 0 ? testing::AssertionSuccess() : testing::AssertionFailure()) << "\n" << report;
  }
};

// `arguments` are words, or "quoted words". No shell sees them.
inline CheckRun check_plugin(const std::string& plugin, const std::string& arguments) {
  if (plugin.empty()) return {2, "no backend can run here: the plugin was built without a GPU compiler"};
  std::vector<std::string> words = {LASTBIT_PROGRAM, "check", "--plugin", plugin};
  std::istringstream given(arguments);
  for (std::string word; given >> std::quoted(word);) words.push_back(word);
  std::vector<char*> command;
  command.reserve(words.size() + 1);
  for (std::string& word : words) command.push_back(word.data());
  command.push_back(nullptr);

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return {-1, std::string("cannot make a pipe: ") + std::strerror(errno)};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int output : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], output);
  pid_t child = 0;
  const int error = posix_spawn(&child, command[0], &actions, nullptr, command.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  CheckRun run{-1, error == 0 ? "" : "cannot start " + words[0] + ": " + std::strerror(error)};
  char chunk[4096];
  for (ssize_t count = 0; (count = TEMP_FAILURE_RETRY(read(ends[0], chunk, sizeof chunk))) > 0;) {
    run.report.append(chunk, static_cast<std::size_t>(count));
  }
  close(ends[0]);
  int status = 0;
  if (error == 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && WIFEXITED(status)) {
    run.status = WEXITSTATUS(status);
  }
  if (run.status == 0) std::fputs(run.report.c_str(), stdout);  // It says what was refused or not judged.
  return run;
}

}  // namespace lb

// On the emulator, or with NO_EMULATOR on the PTX executor. A failure shows the report. A run in which
// nothing ran fails too.
#define EXPECT_KERNEL_PASSES(plugin, arguments) \
  EXPECT_TRUE(lb::check_plugin(LASTBIT_EMU_PLUGIN_##plugin, arguments).passed())

// Skips the test where there is no GPU.
#define EXPECT_KERNEL_PASSES_ON_GPU(plugin, arguments)                                    \
  do {                                                                                    \
    const lb::CheckRun lb_run = lb::check_plugin(LASTBIT_GPU_PLUGIN_##plugin, arguments); \
    if (lb_run.found_no_gpu()) GTEST_SKIP() << lb_run.report;                             \
    EXPECT_TRUE(lb_run.passed());                                                         \
  } while (false)
