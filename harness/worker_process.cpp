#include "harness/worker_process.h"

#include <algorithm>

#include "harness/install.h"
#include "harness/sanitizers.h"
#include "harness/text.h"

namespace lastbit {
namespace {

// A GPU driver's first start can be slow.
constexpr double kStartSeconds = 120;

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

WorkerProcess::WorkerProcess(const WorkerCommand& command, const Descriptor& arena_file)
    : cause_of_death_(command.cause_of_death),
      slowdown_(command.slowdown),
      printed_(cause_of_death_ ? new_memory_file("lastbit-printed") : Descriptor()),
      process_(command.arguments, command.environment, files_for_worker(arena_file, printed_)) {
  if (!wire::wait_for_message(process_.socket(), kStartSeconds)) {
    greeting_.error = text("it did not start within {} s", kStartSeconds);
  } else if (auto greeting = wire::receive<wire::Greeting>(process_.socket())) {
    greeting_ = std::move(*greeting);
    healthy_ = true;
  } else {
    greeting_.error = "while it was being loaded, " + explain_death();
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
  if (!cause_of_death_) sending.unlock();
  if (call_ahead.valid()) call_ahead.wait();
  if (!healthy_) return std::nullopt;
  try {
    Outcome outcome = await_answer(timeout_seconds * slowdown_);
    if (outcome.ruins_process()) stop();
    return outcome;
  } catch (...) {
    stop();
    throw;
  }
}

Outcome WorkerProcess::await_answer(double timeout_seconds) {
  Outcome outcome;
  if (!wire::wait_for_message(process_.socket(), timeout_seconds)) {
    outcome.status = Outcome::Status::timeout;
    outcome.message = text("no answer: it was stopped after {:.1f} s", timeout_seconds);
  } else if (auto reply = wire::receive<wire::Reply>(process_.socket())) {
    if (!reply->error.empty()) throw Error(reply->error);
    outcome = std::move(reply->outcome);
    std::fputs(take_contents(printed_).c_str(), stderr);
  } else {
    outcome.status = Outcome::Status::crash;
    outcome.message = explain_death();
  }
  return outcome;
}

// In this order, so that no successor starts while this process still holds the device's memory.
void WorkerProcess::stop() {
  process_.reap();
  healthy_ = false;
}

std::string WorkerProcess::explain_death() {
  const std::string how = process_.reap();
  const std::string printed = take_contents(printed_);
  const std::string cause = cause_of_death_ ? cause_of_death_(printed) : "";
  if (cause.empty()) std::fputs(printed.c_str(), stderr);
  return cause.empty() ? how : cause;
}

}  // namespace lastbit
