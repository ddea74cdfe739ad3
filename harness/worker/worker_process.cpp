#include "harness/worker/worker_process.h"

#include <algorithm>
#include <csignal>

#include "harness/base/install.h"
#include "harness/base/text.h"
#include "harness/worker/sanitizers.h"

namespace lastbit {
namespace {

// A GPU driver's first start can be slow.
constexpr double kStartSeconds = 120;
constexpr double kLongestCompilationSeconds = 900;
// An interpreter pauses for its own reasons, such as collecting garbage.
constexpr double kLeastInterpretedSeconds = 1;

static_assert(wire::kSocket == ChildProcess::kSocket);

// What a kernel prints must not end up among the results.
std::map<int, int> files_for_worker(const Descriptor& arena_file, const Descriptor& printed) {
  const int output = printed.get() >= 0 ? printed.get() : STDERR_FILENO;
  return {{STDOUT_FILENO, output}, {STDERR_FILENO, output}, {wire::kArenaFile, arena_file.get()}};
}

// Empties the file, whose position the worker shares.
std::string take_contents(const Descriptor& file) {
  constexpr off_t kMostBytes = 1 << 16;
  const off_t size = file.get() >= 0 ? lseek(file.get(), 0, SEEK_CUR) : 0;
  if (size <= 0) return "";
  std::string last(std::min(size, kMostBytes), '\0');
  if (pread(file.get(), last.data(), last.size(), size - std::ssize(last)) < 0) last.clear();
  lseek(file.get(), 0, SEEK_SET);
  return last;
}

}  // namespace

WorkerCommand plugin_worker(const std::string& library, const std::string& subject_name) {
  return with_sanitizers_of(library, {{worker_program(), library, subject_name}});
}

Descriptor new_arena_file() { return new_memory_file("lastbit-arena"); }

WorkerProcess::WorkerProcess(WorkerCommand command, const Descriptor& arena_file)
    : command_(std::move(command)),
      printed_(keeps_back_printing() ? new_memory_file("lastbit-printed") : Descriptor()),
      process_(command_.arguments, command_.environment, files_for_worker(arena_file, printed_)) {
  if (!wire::wait_for_message(process_.socket(), kStartSeconds)) {
    greeting_.error = text("it did not start within {} s", kStartSeconds);
  } else if (auto greeting = wire::receive<wire::Greeting>(process_.socket())) {
    greeting_ = std::move(*greeting);
    healthy_ = true;
  } else {
    greeting_.error = "while it was being loaded, " + outcome_of_death().message;
  }
}

WorkerProcess::~WorkerProcess() {
  if (!healthy_) process_.reap();
}

std::optional<Outcome> WorkerProcess::call(const wire::Request& request, double timeout_seconds) {
  std::promise<void> leaving;  // Its destructor makes the future ready.
  std::unique_lock sending(sending_);
  wire::send(process_.socket(), request);  // If the worker has gone, the lack of an answer tells.
  const std::future<void> call_ahead = std::exchange(last_call_, leaving.get_future());
  // What is printed and kept back must be one call's alone.
  if (!keeps_back_printing()) sending.unlock();
  if (call_ahead.valid()) call_ahead.wait();
  if (!healthy_) return std::nullopt;
  try {
    Outcome outcome = await_answer(timeout_seconds * command_.slowdown);
    if (outcome.ruins_process()) stop();
    return outcome;
  } catch (...) {
    stop();
    throw;
  }
}

Outcome WorkerProcess::await_answer(double timeout_seconds) {
  double compiling_seconds = 0;
  std::function<bool(double)> is_excused;
  if (const std::optional<Interpreter>& interpreter = command_.interpreter) {
    timeout_seconds = std::max(timeout_seconds, kLeastInterpretedSeconds);
    is_excused = [&](double seconds) {
      if (compiling_seconds > kLongestCompilationSeconds || !interpreter->is_compiling(greeting_.pid))
        return false;
      compiling_seconds += seconds;
      return true;
    };
  }
  if (!wire::wait_for_message(process_.socket(), timeout_seconds, is_excused))
    return outcome_of_hang(timeout_seconds + compiling_seconds);
  std::optional<wire::Reply> reply = wire::receive<wire::Reply>(process_.socket());
  if (!reply) return outcome_of_death();
  if (!reply->error.empty()) throw Error(reply->error);
  std::fputs(take_contents(printed_).c_str(), stderr);
  reply->outcome.seconds = std::max(0.0, reply->outcome.seconds - compiling_seconds);
  return std::move(reply->outcome);
}

// In this order, so that no successor starts while this process still holds the device's memory.
void WorkerProcess::stop() {
  process_.reap();
  healthy_ = false;
}

Outcome WorkerProcess::outcome_of_death() {
  const Death death = process_.reap();
  const std::string printed = take_contents(printed_);
  Outcome outcome;
  outcome.status = Outcome::Status::crash;
  outcome.was_killed = death.signal == SIGKILL;
  if (command_.interpreter) {
    outcome.explain(death.cause(),
                    death.detail() + command_.interpreter->last_words(printable(printed), false));
  } else if (command_.explain_death) {
    command_.explain_death(printed, outcome);
  }
  if (outcome.message.empty()) {
    std::fputs(printed.c_str(), stderr);
    outcome.explain(death.cause(), death.detail());
  }
  return outcome;
}

Outcome WorkerProcess::outcome_of_hang(double seconds) {
  Outcome outcome;
  outcome.status = Outcome::Status::timeout;
  outcome.explain("no answer", text("it was stopped after {:.1f} s", seconds));
  if (command_.interpreter) {
    // All of it passes only if the kernel has blocked or taken the signal.
    constexpr double kSecondsToPrint = 3;
    kill(greeting_.pid, command_.interpreter->stack_signal);
    wire::wait_for_message(process_.socket(), kSecondsToPrint);
    outcome.message += command_.interpreter->last_words(printable(take_contents(printed_)), true);
  }
  return outcome;
}

}  // namespace lastbit
