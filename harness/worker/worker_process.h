// One worker process, from the harness's side.
#pragma once

#include <atomic>
#include <future>
#include <mutex>

#include "harness/base/child_process.h"
#include "harness/worker/wire.h"

namespace lastbit {

// What the harness can learn of a worker that runs an interpreter, and compiles kernels as it goes.
struct Interpreter {
  // Such time does not count towards a time-out.
  std::function<bool(int pid)> is_compiling;
  // Makes the worker print its stack, and end.
  int stack_signal = 0;
  // The lines to show under the cause of a death or a time-out, from what the worker printed in that call.
  std::function<std::string(const std::string& printed, bool timed_out)> last_words;
};

// A program that calls serve().
struct WorkerCommand {
  std::vector<std::string> arguments;         // The first is the program's path.
  std::vector<std::string> environment = {};  // NAME=VALUE, over this process's own.
  // If set, what the worker prints during a call is kept back. Should it die, this explains the outcome by
  // that text, if the text tells.
  std::function<void(const std::string& printed, Outcome&)> explain_death = {};
  double slowdown = 1;  // Time-outs are this many times longer.
  std::optional<Interpreter> interpreter = {};
};

// Runs a subject of a plugin, or with no name its first.
WorkerCommand plugin_worker(const std::string& library, const std::string& subject_name);

// An empty file in memory, to share with workers.
Descriptor new_arena_file();

// Started by exec, since a process that has used a GPU cannot fork.
class WorkerProcess {
 public:
  WorkerProcess(WorkerCommand command, const Descriptor& arena_file);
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
  Outcome outcome_of_death();
  Outcome outcome_of_hang(double seconds);
  bool keeps_back_printing() const { return command_.explain_death || command_.interpreter; }

  WorkerCommand command_;
  Descriptor printed_;
  ChildProcess process_;
  std::atomic<bool> healthy_ = false;
  std::mutex sending_;
  std::future<void> last_call_;  // Ready when the latest caller has left.
  wire::Greeting greeting_;
};

}  // namespace lastbit
