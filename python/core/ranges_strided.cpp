#include "python/core/ranges_strided.h"

#include <numeric>

namespace lastbit::python {
namespace {

template <int kBytes>
void copy_elements(char* to, std::int64_t to_stride, const char* from, std::int64_t from_stride,
                   std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, kBytes);
}

void copy_run(std::int64_t bytes, char* to, std::int64_t to_stride, const char* from,
              std::int64_t from_stride, std::int64_t count) {
  if (to_stride == bytes && from_stride == bytes) {
    std::memcpy(to, from, count * bytes);
    return;
  }
  const auto copy = bytes == 8   ? copy_elements<8>
                    : bytes == 4 ? copy_elements<4>
                    : bytes == 2 ? copy_elements<2>
                                 : copy_elements<1>;
  copy(to, to_stride, from, from_stride, count);
}

std::string spell_sizes(const Sizes& sizes) {
  std::vector<std::string> parts;
  for (const std::int64_t size : sizes) parts.push_back(std::to_string(size));
  return text("[{}]", join(parts));
}

}  // namespace

std::int64_t product_of(const Sizes& sizes) {
  return std::reduce(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies<>());
}

Strided::Strided(const void* data, std::size_t element_bytes, const Sizes& own_sizes,
                 const std::int64_t* strides, const Sizes& sizes)
    : data_(static_cast<char*>(const_cast<void*>(data))),
      element_bytes_(static_cast<std::int64_t>(element_bytes)) {
  const auto refuse = [&] {
    fail("an array of shape {} does not broadcast to {}", spell_sizes(own_sizes), spell_sizes(sizes));
  };
  const std::int64_t added = std::ssize(sizes) - std::ssize(own_sizes);
  if (added < 0) refuse();
  for (std::int64_t i = std::ssize(sizes) - 1; i >= 0; --i) {
    const std::int64_t own = i < added ? 1 : own_sizes[i - added];
    if (own != 1 && own != sizes[i]) refuse();
    if (sizes[i] == 1) continue;
    const std::int64_t stride = own == 1 ? 0 : strides[i - added] * element_bytes_;
    if (!dimensions_.empty() && stride == dimensions_.back().size * dimensions_.back().stride) {
      dimensions_.back().size *= sizes[i];
    } else {
      dimensions_.push_back({sizes[i], stride});
    }
  }
  if (dimensions_.empty()) dimensions_.push_back({1, element_bytes_});
}

char* Strided::address(std::int64_t index) const {
  char* at = data_;
  for (const auto& [size, stride] : dimensions_) {
    at += index % size * stride;
    index /= size;
  }
  return at;
}

const void* Strided::read_bytes(std::int64_t first, std::int64_t count, void* room) const {
  const auto [size, stride] = dimensions_.front();
  for (std::int64_t done = 0, run = 0; done < count; done += run) {
    run = std::min(count - done, size - (first + done) % size);
    if (run == count && stride == element_bytes_) return address(first);
    copy_run(element_bytes_, static_cast<char*>(room) + done * element_bytes_, element_bytes_,
             address(first + done), stride, run);
  }
  return room;
}

void Strided::write(std::int64_t first, std::int64_t count, const void* elements) const {
  const auto [size, stride] = dimensions_.front();
  for (std::int64_t done = 0, run = 0; done < count; done += run) {
    run = std::min(count - done, size - (first + done) % size);
    copy_run(element_bytes_, address(first + done), stride,
             static_cast<const char*>(elements) + done * element_bytes_, element_bytes_, run);
  }
}

}  // namespace lastbit::python
