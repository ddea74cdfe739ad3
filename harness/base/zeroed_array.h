// An array that starts as zero bits. A large one is not touched until it is used, so the threads that fill it
// share the cost of its pages, which std::vector would pay on one.
#pragma once

#include <cstdlib>
#include <cstring>
#include <type_traits>
#include <utility>

namespace lastbit {

// For std::free. Throws std::bad_alloc.
void* allocate_zeroed(std::size_t count, std::size_t bytes_each);

template <class Item>
class ZeroedArray {
  static_assert(std::is_trivially_copyable_v<Item>);

 public:
  ZeroedArray() = default;
  explicit ZeroedArray(std::size_t size)
      : data_(static_cast<Item*>(allocate_zeroed(size, sizeof(Item)))), size_(size) {}
  ZeroedArray(const ZeroedArray& other) : ZeroedArray(other.size_) {
    if (!empty()) std::memcpy(data_, other.data_, size_ * sizeof(Item));
  }
  ZeroedArray(ZeroedArray&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  ZeroedArray& operator=(ZeroedArray other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~ZeroedArray() { std::free(data_); }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Item* begin() { return data_; }
  Item* end() { return data_ + size_; }
  const Item* begin() const { return data_; }
  const Item* end() const { return data_ + size_; }
  Item& operator[](std::size_t index) { return data_[index]; }
  const Item& operator[](std::size_t index) const { return data_[index]; }

  bool operator==(const ZeroedArray& other) const {
    static_assert(std::has_unique_object_representations_v<Item>);
    return size_ == other.size_ && (empty() || std::memcmp(data_, other.data_, size_ * sizeof(Item)) == 0);
  }

 private:
  Item* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace lastbit
