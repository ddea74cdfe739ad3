// A plugin's subject, run in worker processes that are replaced when they die.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "harness/worker/worker_process.h"

namespace lastbit {

class SharedArena;

class WorkerSubject final : public Subject {
 public:
  // Throws if the subject cannot run here. Reports name the library `shown_plugin`, and the subject
  // `shown_name` if that is given.
  explicit WorkerSubject(WorkerCommand command, const std::string& shown_plugin = "",
                         const std::string& shown_name = "");
  ~WorkerSubject() override;

  // Throws if `library` is not a plugin.
  static std::vector<std::string> subject_names(const std::string& library);

  const SubjectInfo& info() const override { return info_; }
  Outcome run(const Invocation& invocation, double timeout_seconds, const std::function<void(Arena)>& prepare,
              const std::function<void(Arena)>& collect) override;
  void restart() override;
  // Every later call throws, so that a run on another thread ends.
  void stop() { is_stopped_ = true; }

 private:
  std::shared_ptr<WorkerProcess> start() const;
  std::optional<Outcome> call(const Invocation& invocation, int slot, double timeout_seconds);

  WorkerCommand command_;
  Descriptor arena_file_;
  SubjectInfo info_;
  std::mutex pools_mutex_;
  // Each calling thread gets a worker, except on a device: there, processes would only take turns.
  std::shared_ptr<WorkerProcess> device_worker_;
  std::vector<std::shared_ptr<WorkerProcess>> idle_workers_;
  std::vector<std::unique_ptr<SharedArena>> idle_arenas_;
  int slots_ = 0;
  std::atomic<bool> is_stopped_ = false;
};

}  // namespace lastbit
