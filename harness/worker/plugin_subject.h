// Calls a plugin's subject in this process. The worker is built on it; so is whatever needs no isolation.
#pragma once

#include <memory>
#include <mutex>

#include "harness/worker/large_memory.h"
#include "lastbit/trace.h"

namespace lastbit {

// Loads a library for good. Throws unless it is a plugin of this ABI.
std::vector<const lb_subject*> load_subjects(const std::string& path);

// The subject called `name`, or the first if that is empty. Throws, naming those that there are.
const lb_subject& choose_subject(const std::vector<const lb_subject*>& subjects, const std::string& name);

// An Invocation as the C structs of the ABI. It borrows the invocation's strings.
class BoundCall {
 public:
  BoundCall(const lb_subject& subject, const Invocation& invocation, void* stream);
  BoundCall(const BoundCall&) = delete;
  BoundCall& operator=(const BoundCall&) = delete;

  int64_t scratch_bytes() const { return static_cast<int64_t>(call_.scratch_bytes); }
  void set_scratch(void* scratch) { call_.scratch = scratch; }
  void set_stream(void* stream) { call_.stream = stream; }
  // The parameter's text stays as it was.
  void set_integer(std::size_t param, int64_t value) { params_[param].integer = value; }
  // Only for our own GPU backends, which then spare the search for a variant's name.
  void ignore_launches() { call_.launched = nullptr; }
  void set_data(std::size_t tensor, void* data) { views_[tensor].data = tensors_[tensor].data = data; }
  void set_arena(const Invocation& invocation, std::uint8_t* arena);

  Outcome run();

 private:
  const lb_subject& subject_;
  std::vector<lb_param> params_;
  std::vector<lb_tensor> tensors_;
  std::vector<lb_view> views_;
  lb_call call_{};
  Outcome outcome_;
};

// It has no time-out, and a crash takes the process with it.
class PluginSubject final : public Subject {
 public:
  // Throws if the subject's device cannot be opened.
  explicit PluginSubject(const lb_subject& subject);

  const SubjectInfo& info() const override { return info_; }
  Outcome run(const Invocation& invocation, double timeout_seconds, const std::function<void(Arena)>& prepare,
              const std::function<void(Arena)>& collect) override;

  // Computes in an arena that is ready, and aligned to 256 bytes.
  Outcome run_in(const Invocation& invocation, Arena arena);

  const lb_subject& table() const { return subject_; }
  const Device& device() const { return device_; }

 private:
  void set_large_tensors(const Invocation& invocation, Arena arena, BoundCall& call,
                         std::vector<Transfer>& transfers);
  Outcome transfer_and_run(const Invocation& invocation, Arena arena);

  const lb_subject& subject_;
  Device device_;
  SubjectInfo info_;
  std::mutex mutex_;
  Launcher launcher_;
  // Each is null unless the subject's library exports it.
  decltype(&lb_caveat) caveat_;
  decltype(&lb_latest_trace) latest_trace_;
  KeptBuffer device_arena_;
  KeptBuffer scratch_;
  std::optional<LargeMemory> large_memory_;  // Only while large calls follow one another.
};

}  // namespace lastbit
