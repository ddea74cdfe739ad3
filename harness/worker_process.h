// One worker process, from the harness's side.
#pragma once

#include <atomic>
#include <future>
#include <mutex>

#include "harness/child_process.h"
#include "harness/wire.h"

namespace lastbit {

// A program that calls serve().
struct WorkerCommand {
  std::vector<std::string> arguments;         // The first is the program's path.
  std::vector<std::string> environment = {};  // NAME=VALUE, over this process's own.
  // If set, what the worker prints during a call is kept back. Should it die, this turns that text into the
  // cause, or into nothing if the text does not tell.
  std::function<std::string(const std::string& printed)> cause_of_death = {};
  double slowdown = 1;  // Time-outs are this many times longer.
};

// Runs a subject of a plugin, or with no name its first.
WorkerCommand plugin_worker(const std::string& library, const std::string& subject_name);

// An empty file in memory, to share with workers.
Descriptor new_arena_file();

// Started by exec, since a process that has used a GPU cannot fork.
class WorkerProcess {
 public:
  WorkerProcess(const WorkerCommand& command, const Descriptor& arena_file);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  const wire::Greeting& greeting() const { return greeting_; }

  // False once a call has ruined the process, which has then ended.
  bool is_healthy() const { return healthy_; }

  // Several threads may call at once. Their requests queue in the socket, so the worker never waits for a
  // thread to wake. Nothing if a call ahead ruined the process: this one's arena may then hold anything.
  std::optional<Outcome> call(const wire::Request& request, double timeout_seconds);

 private:
  Outcome await_answer(double timeout_seconds);
  void stop();
  std::string explain_death();

  std::function<std::string(const std::string&)> cause_of_death_;
  double slowdown_;
  Descriptor printed_;
  ChildProcess process_;
  std::atomic<bool> healthy_ = false;
  std::mutex sending_;
  std::future<void> last_call_;  // Ready when the latest caller has left.
  wire::Greeting greeting_;
};

}  // namespace lastbit
