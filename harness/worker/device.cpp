#include "harness/worker/device.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "harness/base/text.h"

namespace lastbit {

const lb_device kHostDevice{
    .context = nullptr,
    .open = [](void*, const char**, void**) -> const char* { return nullptr; },
    .allocate = [](void*, std::size_t bytes, void** memory) -> const char* {
      return posix_memalign(memory, 256, bytes) == 0 ? nullptr : "out of memory";
    },
    .release = [](void*, void* memory) -> const char* {
      std::free(memory);
      return nullptr;
    },
    .copy = [](void*, void* to, const void* from, std::size_t bytes, void*) -> const char* {
      std::memcpy(to, from, bytes);
      return nullptr;
    },
    .synchronize = [](void*, void*) -> const char* { return nullptr; },
};

Device::Device(const lb_device& table) : table_(&table) {
  const char* description = "";
  if (const char* failure = table.open(table.context, &description, &stream_)) throw Error(failure);
  description_ = description;
  if (description_.empty() && !is_host()) description_ = "a device";
}

Device::Buffer Device::allocate(int64_t bytes) const {
  void* memory = nullptr;
  if (const char* failure = table_->allocate(table_->context, std::max<int64_t>(bytes, 1), &memory)) {
    fail("cannot allocate {} bytes for the tensors: {}", with_commas(bytes), failure);
  }
  return {static_cast<std::uint8_t*>(memory),
          [table = table_](void* owned) { table->release(table->context, owned); }};
}

void Device::copy(void* to, const void* from, int64_t bytes) const {
  if (bytes > 0) require(table_->copy(table_->context, to, from, bytes, stream_));
}

void Device::zero(std::uint8_t* memory, int64_t bytes) const {
  // One copy from the host, and then each copy on the device doubles the zeros.
  static const std::vector<std::uint8_t> zeros(1 << 18);
  int64_t done = std::min(bytes, std::ssize(zeros));
  copy(memory, zeros.data(), done);
  for (; done < bytes; done *= 2) copy(memory + done, memory, std::min(done, bytes - done));
}

void Device::synchronize() const { require(table_->synchronize(table_->context, stream_)); }

void Device::synchronize_all() const {
  if (table_->synchronize_all == nullptr) return synchronize();
  require(table_->synchronize_all(table_->context));
}

std::uint8_t* KeptBuffer::at_least(const Device& device, int64_t bytes) {
  if (bytes > capacity_) {
    *this = {};
    const int64_t roomy = std::max<int64_t>(bytes, 4 << 20);
    buffer_ = device.allocate(roomy);
    capacity_ = roomy;
  }
  return buffer_.get();
}

}  // namespace lastbit
