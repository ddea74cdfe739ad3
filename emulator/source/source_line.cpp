// Asks addr2line where an instruction came from. Without it, or without debug information, reports lack
// lines.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <string_view>

#include "block.h"

namespace lb::emu {
namespace {

// One "PATH:LINE" for the instruction, and one for each call that it was inlined into.
std::string run_addr2line(const std::string& program, std::uintptr_t offset) {
  char address[24];
  std::snprintf(address, sizeof address, "%zx", static_cast<std::size_t>(offset));
  const char* arguments[] = {"addr2line", "-i", "-e", program.c_str(), address, nullptr};
  const char* no_environment[] = {nullptr};  // Ours may preload a sanitizer, or name a symbol server.
  int pipe_ends[2];
  if (pipe2(pipe_ends, O_CLOEXEC) != 0) return "";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe_ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const bool started = posix_spawnp(&child, arguments[0], &actions, nullptr, const_cast<char**>(arguments),
                                    const_cast<char**>(no_environment)) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(pipe_ends[1]);
  std::string output;
  char chunk[512];
  for (ssize_t count = 0; (count = read(pipe_ends[0], chunk, sizeof chunk)) > 0;) output.append(chunk, count);
  close(pipe_ends[0]);
  if (started) waitpid(child, nullptr, 0);
  return output;
}

// The innermost line that is the kernel author's.
std::string look_up(const void* instruction) {
  Dl_info symbol;
  link_map* library = nullptr;
  if (dladdr1(instruction, &symbol, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) == 0) return "";
  const std::string program =
      library->l_name[0] != '\0' ? library->l_name : "/proc/" + std::to_string(getpid()) + "/exe";
  const std::string frames =
      run_addr2line(program, reinterpret_cast<std::uintptr_t>(instruction) - 1 - library->l_addr);
  for (std::size_t begin = 0, end = 0; (end = frames.find('\n', begin)) != frames.npos; begin = end + 1) {
    std::string frame = frames.substr(begin, end - begin);
    frame = frame.substr(0, frame.find(" (discriminator"));
    const auto has = [&](std::string_view part) { return frame.find(part) != frame.npos; };
    if (frame.ends_with(":?") || frame.ends_with(":0") || has("emulator/source/") || has("/include/c++/"))
      continue;
    return file_name(frame.c_str());
  }
  return "";
}

}  // namespace

const std::string& source_line(const void* instruction) {
  static std::map<const void*, std::string> known;  // Shrinking meets the same fault many times.
  const auto [entry, is_new] = known.try_emplace(instruction);
  if (is_new) entry->second = look_up(instruction);
  return entry->second;
}

}  // namespace lb::emu
