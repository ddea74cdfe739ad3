// An open lb_device: memory that the host may not be able to address, and a stream.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

#include "lastbit/plugin.h"

namespace lastbit {

// Plain memory, on which everything happens at once.
extern const lb_device kHostDevice;

struct DeviceFault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Its errors are thrown as DeviceFault.
class Device {
 public:
  explicit Device(const lb_device& table);

  const std::string& description() const { return description_; }
  void* stream() const { return stream_; }
  const lb_device& table() const { return *table_; }
  bool is_host() const { return table_ == &kHostDevice; }

  using Buffer = std::shared_ptr<std::uint8_t>;
  Buffer allocate(std::int64_t bytes) const;  // Throws Error: a full device is not the kernel's fault.
  void copy(void* to, const void* from, std::int64_t bytes) const;
  void zero(std::uint8_t* memory, std::int64_t bytes) const;
  void synchronize() const;
  void synchronize_all() const;  // Every stream, if the device can.

  static void require(const char* failure) {
    if (failure != nullptr) throw DeviceFault(failure);
  }

 private:
  const lb_device* table_;
  std::string description_;
  void* stream_ = nullptr;
};

// Device memory that is kept from call to call, since allocating is slow.
class KeptBuffer {
 public:
  // Its contents are lost when it grows.
  std::uint8_t* at_least(const Device& device, std::int64_t bytes);

 private:
  Device::Buffer buffer_;
  std::int64_t capacity_ = 0;
};

}  // namespace lastbit
