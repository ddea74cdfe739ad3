#include "harness/worker.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "harness/install.h"
#include "harness/text.h"
#include "harness/wire.h"

namespace lastbit {
namespace {

// A GPU driver's first start can be slow.
constexpr double kStartSeconds = 120;

// Moves a descriptor above those that the worker is given, so that handing over one cannot close another.
Descriptor above_wire(int number) {
  const Descriptor low(number);
  Descriptor high(fcntl(number, F_DUPFD_CLOEXEC, wire::kArenaFile + 1));
  if (high.get() < 0) fail("cannot start a worker process: {}", std::strerror(errno));
  return high;
}

Descriptor new_arena_file() { return above_wire(memfd_create("lastbit-arena", MFD_CLOEXEC)); }

// Null if the pool is empty.
template <class Item>
std::unique_ptr<Item> take(std::vector<std::unique_ptr<Item>>& pool) {
  if (pool.empty()) return nullptr;
  std::unique_ptr<Item> item = std::move(pool.back());
  pool.pop_back();
  return item;
}

}  // namespace

// This process's view of one slot of the arena file.
class SharedArena {
 public:
  SharedArena(const Descriptor& file, int slot) : file_(file.get()), slot_(slot) {
    if (ftruncate(file_, (slot + 1) * wire::kSlotBytes) != 0) {
      fail("cannot share memory with a worker process: {}", std::strerror(errno));
    }
  }
  SharedArena(const SharedArena&) = delete;
  SharedArena& operator=(const SharedArena&) = delete;
  ~SharedArena() { unmap(); }

  int slot() const { return slot_; }

  Arena first(int64_t bytes) {
    if (bytes > std::ssize(mapped_)) {
      unmap();
      const int64_t capacity = round_up(bytes, 4 << 20);
      void* mapping =
          mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, file_, slot_ * wire::kSlotBytes);
      if (mapping == MAP_FAILED || capacity > wire::kSlotBytes)
        fail("cannot map {} bytes for the tensors", with_commas(bytes));
      mapped_ = {static_cast<std::uint8_t*>(mapping), static_cast<std::size_t>(capacity)};
    }
    return mapped_.first(bytes);
  }

 private:
  void unmap() {
    if (!mapped_.empty()) munmap(mapped_.data(), mapped_.size());
    mapped_ = {};
  }

  int file_;
  int slot_;
  Arena mapped_;
};

// Started by exec, since a process that has used a GPU cannot fork.
class WorkerProcess {
 public:
  WorkerProcess(std::string library, std::string subject_name, const Descriptor& arena_file) {
    spawn(std::move(library), std::move(subject_name), arena_file);
    if (!wire::wait_for_message(socket_.get(), kStartSeconds)) {
      greeting_.error = text("it did not start within {} s", kStartSeconds);
    } else if (auto greeting = wire::receive<wire::Greeting>(socket_.get())) {
      greeting_ = std::move(*greeting);
      healthy_ = true;
    } else {
      greeting_.error = "while it was being loaded, " + reap();
    }
  }

  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  // A healthy worker is left to end by itself, so that profilers and coverage tools can write their results.
  ~WorkerProcess() {
    socket_ = Descriptor();
    if (!healthy_) reap();
    if (pid_ > 0) waitpid(pid_, nullptr, 0);
  }

  const wire::Greeting& greeting() const { return greeting_; }

  Outcome call(const wire::Request& request, double timeout_seconds) {
    healthy_ = false;
    Outcome outcome;
    if (wire::send(socket_.get(), request) && !wire::wait_for_message(socket_.get(), timeout_seconds)) {
      outcome.status = Outcome::Status::timeout;
      outcome.message = text("no answer: it was stopped after {:.1f} s", timeout_seconds);
    } else if (const auto reply = wire::receive<wire::Reply>(socket_.get())) {
      if (!reply->error.empty()) throw Error(reply->error);
      outcome = reply->outcome;
      healthy_ = !outcome.ruins_process();
    } else {
      outcome.status = Outcome::Status::crash;
      outcome.message = reap();
    }
    return outcome;
  }

 private:
  void spawn(std::string library, std::string subject_name, const Descriptor& arena_file) {
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    socket_ = above_wire(ends[0]);
    const Descriptor theirs = above_wire(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), wire::kSocket);
    posix_spawn_file_actions_adddup2(&actions, arena_file.get(), wire::kArenaFile);
    // What a kernel prints must not end up among the results.
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    std::string program = worker_program();
    char* arguments[] = {program.data(), library.data(), subject_name.data(), nullptr};
    const int error = posix_spawn(&pid_, program.c_str(), &actions, nullptr, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) fail("cannot start {}: {}", program, std::strerror(error));
  }

  // Ends the process if it has not ended, and says how it did.
  std::string reap() {
    if (pid_ <= 0) return "";
    kill(pid_, SIGKILL);
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    if (WIFEXITED(status)) return text("the process exited: status {}", WEXITSTATUS(status));
    return text("the process died of SIG{}: {}",
                sigabbrev_np(WTERMSIG(status)) != nullptr ? sigabbrev_np(WTERMSIG(status)) : "RT",
                strsignal(WTERMSIG(status)));
  }

  Descriptor socket_;
  pid_t pid_ = 0;
  bool healthy_ = false;
  wire::Greeting greeting_;
};

WorkerSubject::WorkerSubject(std::string library, std::string subject_name, const std::string& shown_plugin)
    : library_(std::move(library)), subject_name_(std::move(subject_name)), arena_file_(new_arena_file()) {
  idle_workers_.push_back(start());
  info_ = idle_workers_.back()->greeting().info;
  info_.plugin = shown_plugin;
}

WorkerSubject::~WorkerSubject() = default;

std::vector<std::string> WorkerSubject::subject_names(const std::string& library) {
  const WorkerProcess worker(library, "", new_arena_file());
  if (worker.greeting().subject_names.empty()) throw Error(worker.greeting().error);
  return worker.greeting().subject_names;
}

std::unique_ptr<WorkerProcess> WorkerSubject::start() const {
  auto worker = std::make_unique<WorkerProcess>(library_, subject_name_, arena_file_);
  if (!worker->greeting().error.empty()) throw Error(worker->greeting().error);
  return worker;
}

Outcome WorkerSubject::call(const Invocation& invocation, int slot, double timeout_seconds) {
  std::unique_lock turn(device_turn_, std::defer_lock);
  if (!info_.device.empty()) turn.lock();
  std::unique_lock pools(pools_mutex_);
  std::unique_ptr<WorkerProcess> worker = take(idle_workers_);
  pools.unlock();
  if (!worker) worker = start();
  Outcome outcome = worker->call({invocation, slot}, timeout_seconds);
  if (!outcome.ruins_process()) {
    const std::lock_guard lock(pools_mutex_);
    idle_workers_.push_back(std::move(worker));
  }
  return outcome;
}

Outcome WorkerSubject::run(const Invocation& invocation, double timeout_seconds,
                           const std::function<void(Arena)>& prepare,
                           const std::function<void(Arena)>& collect) {
  std::unique_lock pools(pools_mutex_);
  std::unique_ptr<SharedArena> shared = take(idle_arenas_);
  if (!shared) shared = std::make_unique<SharedArena>(arena_file_, slots_++);
  pools.unlock();

  const Arena arena = shared->first(invocation.arena_bytes);
  prepare(arena);
  Outcome outcome = call(invocation, shared->slot(), timeout_seconds);
  if (outcome.status == Outcome::Status::ok) collect(arena);
  pools.lock();
  idle_arenas_.push_back(std::move(shared));
  return outcome;
}

}  // namespace lastbit
