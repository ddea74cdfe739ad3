#include "harness/base/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "harness/base/text.h"

namespace lastbit {
namespace {

// Moves a descriptor above those that a child is given, so that handing over one cannot close another.
Descriptor moved_up(int number) {
  constexpr int kFirstUnused = 10;
  const Descriptor low(number);
  Descriptor high(fcntl(number, F_DUPFD_CLOEXEC, kFirstUnused));
  if (high.get() < 0) fail("cannot start a worker process: {}", std::strerror(errno));
  return high;
}

void add_own_environment(std::vector<std::string>& environment) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    if (std::ranges::none_of(environment, [&](const std::string& set) { return set.starts_with(name); }))
      environment.emplace_back(*entry);
  }
}

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

Descriptor new_memory_file(const char* name) { return moved_up(memfd_create(name, MFD_CLOEXEC)); }

std::string Death::cause() const {
  if (signal == 0) return "the process exited";
  const char* name = sigabbrev_np(signal);
  return text("the process died of SIG{}", name != nullptr ? name : "RT");
}

std::string Death::detail() const { return signal == 0 ? text("status {}", status) : strsignal(signal); }

ChildProcess::ChildProcess(std::vector<std::string> arguments, std::vector<std::string> environment,
                           std::map<int, int> files) {
  int ends[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  socket_ = moved_up(ends[0]);
  const Descriptor theirs = moved_up(ends[1]);
  files[kSocket] = theirs.get();
  add_own_environment(environment);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [child, parent] : files) posix_spawn_file_actions_adddup2(&actions, parent, child);
  // Ctrl-C and a scheduler's signal reach the whole group, and must not end a child that has only just
  // started.
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&blocked, signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawn(&pid_, arguments.front().c_str(), &actions, &attributes,
                                null_terminated(arguments).data(), null_terminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot start {}: {}", arguments.front(), std::strerror(error));
}

ChildProcess::~ChildProcess() {
  socket_ = Descriptor();
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

Death ChildProcess::reap() {
  if (pid_ <= 0) return {};
  kill(pid_, SIGKILL);
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return WIFEXITED(status) ? Death{.status = WEXITSTATUS(status)} : Death{.signal = WTERMSIG(status)};
}

}  // namespace lastbit
