// The device's memory. Its addresses lead nowhere on the host, so host code that follows one is seen.
#pragma once

#include <optional>
#include <vector>

#include "device.h"

namespace lb::ptx {

// Every buffer, with the running call's tensors.
std::vector<Region> device_regions();

// Makes a call's tensors and scratch space device memory while it lives.
class CallMemory {
 public:
  // With `hidden`, call() has addresses for them that the host cannot follow.
  CallMemory(const lb_call& call, bool hidden);
  ~CallMemory();
  CallMemory(const CallMemory&) = delete;
  CallMemory& operator=(const CallMemory&) = delete;

  lb_call& call() { return call_; }
  bool has_a_tensor_in(const Region& region) const;

 private:
  lb_call call_;
  std::vector<lb_tensor> tensors_;
  std::vector<lb_view> views_;
};

// The finding, if host code has touched device memory since this was last called.
std::optional<std::string> take_host_access();

}  // namespace lb::ptx
