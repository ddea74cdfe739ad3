// Validation of a launcher's arguments, and the message behind lb_last_error().
#pragma once

#include "lastbit/device/chunk.h"
#include "lastbit/kernels/common.h"

namespace lb {

__attribute__((format(printf, 1, 2))) void set_last_error(const char* format, ...);

constexpr int64_t row_bytes(int64_t cols, int bits) { return ceil_div(cols * bits, 8); }

// Keeps the first complaint, so that a launcher can state all its rules and test once.
class ArgumentCheck {
 public:
  explicit ArgumentCheck(const char* launcher) : launcher_(launcher) {}

  // False if `args` cannot be read at all.
  template <class Args>
  bool readable(const Args* args) {
    return require(args != nullptr, "args", "a pointer to the arguments") &&
           require(args->size == sizeof(Args), "size", "the sizeof of the argument struct");
  }

  bool require(bool holds, const char* name, const char* legal);
  void option(const char* name, int value, int last);
  void extent(const char* name, int64_t value);

  // These fill in a pitch of 0. Call them once extents and formats are known to be valid.
  InputRows input(const char* name, lb_input tensor, int64_t rows, int64_t cols, int bits);
  OutputRows output(const char* name, lb_output tensor, int64_t rows, int64_t cols, int bits);

  bool failed() const { return failed_; }

 private:
  const char* launcher_;
  bool failed_ = false;
};

}  // namespace lb
