// A program of ours that this process starts and talks to over a socket.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/base/descriptor.h"

namespace lastbit {

// An empty file that lives in memory.
Descriptor new_memory_file(const char* name);

// How a process ended.
struct Death {
  int signal = 0;  // 0 if it exited.
  int status = 0;

  std::string cause() const;   // "the process died of SIGSEGV"
  std::string detail() const;  // "Segmentation fault"
  std::string describe() const { return cause() + ": " + detail(); }
};

class ChildProcess {
 public:
  static constexpr int kSocket = 3;  // The child's end.

  // `environment` holds NAME=VALUE, over this process's own. `files` maps the child's descriptors to ours.
  ChildProcess(std::vector<std::string> arguments, std::vector<std::string> environment,
               std::map<int, int> files);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  // Closes the socket and waits, so that profilers and coverage tools can write their results.
  ~ChildProcess();

  int socket() const { return socket_.get(); }

  // Ends the process if it has not ended.
  Death reap();

 private:
  Descriptor socket_;
  pid_t pid_ = 0;
};

}  // namespace lastbit
