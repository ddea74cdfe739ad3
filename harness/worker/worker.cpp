#include "harness/worker/worker.h"

#include <sys/mman.h>

#include "harness/base/text.h"
#include "harness/worker/wire.h"

namespace lastbit {
namespace {

// Null if the pool is empty.
template <class Pointer>
Pointer take(std::vector<Pointer>& pool) {
  if (pool.empty()) return nullptr;
  Pointer item = std::move(pool.back());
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

WorkerSubject::WorkerSubject(WorkerCommand command, const std::string& shown_plugin,
                             const std::string& shown_name)
    : command_(std::move(command)), arena_file_(new_arena_file()) {
  idle_workers_.push_back(start());
  info_ = idle_workers_.back()->greeting().info;
  info_.plugin = shown_plugin;
  if (!shown_name.empty()) info_.name = shown_name;
  if (!info_.device.empty()) device_worker_ = take(idle_workers_);
}

WorkerSubject::~WorkerSubject() = default;

std::vector<std::string> WorkerSubject::subject_names(const std::string& library) {
  const WorkerProcess worker(plugin_worker(library, ""), new_arena_file());
  if (worker.greeting().subject_names.empty()) throw Error(worker.greeting().error);
  return worker.greeting().subject_names;
}

std::shared_ptr<WorkerProcess> WorkerSubject::start() const {
  auto worker = std::make_shared<WorkerProcess>(command_, arena_file_);
  if (!worker->greeting().error.empty()) throw Error(worker->greeting().error);
  return worker;
}

void WorkerSubject::restart() {
  const std::scoped_lock pools(pools_mutex_);
  idle_workers_.clear();
  if (device_worker_) device_worker_ = start();
}

std::optional<Outcome> WorkerSubject::call(const Invocation& invocation, int slot, double timeout_seconds) {
  const bool on_device = !info_.device.empty();
  std::unique_lock pools(pools_mutex_);
  if (on_device && !device_worker_->is_healthy()) device_worker_ = start();
  std::shared_ptr<WorkerProcess> worker = on_device ? device_worker_ : take(idle_workers_);
  pools.unlock();
  if (!worker) worker = start();
  std::optional<Outcome> outcome = worker->call({invocation, slot}, timeout_seconds);
  if (!on_device && worker->is_healthy()) {
    pools.lock();
    idle_workers_.push_back(std::move(worker));
  }
  return outcome;
}

Outcome WorkerSubject::run(const Invocation& invocation, double timeout_seconds,
                           const std::function<void(Arena)>& prepare,
                           const std::function<void(Arena)>& collect) {
  if (is_stopped_) fail("the run was interrupted");
  std::unique_lock pools(pools_mutex_);
  std::unique_ptr<SharedArena> shared = take(idle_arenas_);
  if (!shared) shared = std::make_unique<SharedArena>(arena_file_, slots_++);
  pools.unlock();

  const Arena arena = shared->first(invocation.arena_bytes);
  std::optional<Outcome> outcome;
  while (!outcome) {
    prepare(arena);
    outcome = call(invocation, shared->slot(), timeout_seconds);
  }
  if (outcome->status == Outcome::Status::ok) collect(arena);
  pools.lock();
  idle_arenas_.push_back(std::move(shared));
  return std::move(*outcome);
}

}  // namespace lastbit
