// Validation of a launcher's arguments, and the message behind lb_last_error().
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <optional>

#include "kernels/common/piece.h"
#include "lastbit/kernels.h"

namespace lb {

__attribute__((format(printf, 1, 2))) void set_last_error(const char* format, ...);

constexpr int64_t row_bytes(int64_t cols, int bits) { return ceil_div(cols * bits, 8); }

// The sizes that an argument struct had in earlier releases, for it to specialize when it grows. New options
// start at the old size, since a caller's padding holds anything. Structs inside it, like recipes, never
// grow.
template <class Args>
inline constexpr std::array<size_t, 0> kEarlierSizes{};
template <>
inline constexpr std::array<size_t, 1> kEarlierSizes<lb_cast_args>{offsetof(lb_cast_args, ties)};
template <>
inline constexpr std::array<size_t, 1> kEarlierSizes<lb_dynamic_quantize_args>{
    offsetof(lb_dynamic_quantize_args, ties)};
template <>
inline constexpr std::array<size_t, 1> kEarlierSizes<lb_mx_quantize_args>{
    offsetof(lb_mx_quantize_args, ties)};
template <>
inline constexpr std::array<size_t, 1> kEarlierSizes<lb_nvfp4_quantize_args>{
    offsetof(lb_nvfp4_quantize_args, ties)};
template <>
inline constexpr std::array<size_t, 1> kEarlierSizes<lb_pack_scales_grouped_args>{
    offsetof(lb_pack_scales_grouped_args, group)};

// Keeps the first complaint, so that a launcher can state all its rules and test once.
class ArgumentCheck {
 public:
  explicit ArgumentCheck(const char* launcher) : launcher_(launcher) {}

  // A copy, with zeros for the options that the caller's release lacks. Nothing if it cannot be read at all.
  template <class Args>
  std::optional<Args> read(const Args* given) {
    if (!require(given != nullptr, "args", "a pointer to the arguments")) return std::nullopt;
    bool released = given->size == sizeof(Args);
    for (const size_t size : kEarlierSizes<Args>) released |= given->size == size;
    if (!require(released, "size", "the sizeof of the argument struct")) return std::nullopt;
    Args args{};
    std::memcpy(&args, given, given->size);
    return args;
  }

  bool require(bool holds, const char* name, const char* legal);
  void option(const char* name, int value, int last);
  void extent(const char* name, int64_t value);

  // These fill in a pitch of 0. Call them once extents and formats are known to be valid.
  InputTensor input(const char* name, lb_input tensor, int64_t rows, int64_t cols, int bits);
  OutputRows output(const char* name, lb_output tensor, int64_t rows, int64_t cols, int bits);

  bool failed() const { return failed_; }

 private:
  const char* launcher_;
  bool failed_ = false;
};

}  // namespace lb
