// The executor as a device: its memory, its launches, and the harness's calls on it. One library has it, for
// plugins and for Python. One thread at a time may use it.
#pragma once

#include <memory>
#include <string>

#include "../executor.h"
#include "lastbit/plugin.h"

#pragma GCC visibility push(default)
namespace lb::ptx {

// Few, so that small cases take a persistent kernel round its loop.
inline constexpr int kMultiprocessors = 3;

struct Result {
  enum class Status { ok, refused, fault };

  Status status = Status::ok;
  std::string message;
};

// The device adds its own memory to the regions, and sets the order of threads. Of the given regions it drops
// those that hold a tensor of the running call, whose own bounds are tighter.
Result launch(const std::shared_ptr<Module>& module, const Kernel& kernel, Launch launch,
              bool may_fuse = true);

// Ends the running call with a finding, or as one that cannot be judged. The first reason stands.
void raise_fault(const std::string& message);
void refuse(const std::string& reason);
bool call_has_failed();

// Shown with a pass.
void add_caveat(const std::string& text);

// Calls `run` with a stream, and with the call's tensors as device memory.
lb_result run_call(decltype(lb_subject::run) run, const lb_subject* self, const lb_call* call);

// The same for a framework whose own operations run on the host, and so must reach the tensors.
lb_result run_call_in_place(decltype(lb_subject::run) run, const lb_subject* self, const lb_call* call);

// Null if there is no memory. It is full of junk.
void* allocate(std::size_t bytes, bool host_may_touch);
bool release(void* address);
// Makes memory that lives elsewhere the device's too.
void share(const Region& region);
bool is_device_memory(const void* address);

// `rows` runs of bytes, `pitch` apart.
struct Rows {
  const void* data;
  std::size_t pitch;
};

// Of one byte or more. Each raises a fault, and does nothing, if it would leave the device's buffer in which
// it starts.
void copy(Rows to, Rows from, std::size_t width, std::size_t rows);
void fill(Rows to, int byte, std::size_t width, std::size_t rows);

// The PTX for the latest architecture up to sm_90, from what nvcc registers for a source. Throws a Refusal.
std::string ptx_in_fatbin(const void* wrapper);

}  // namespace lb::ptx
#pragma GCC visibility pop
