#include "kernels/common/arguments.h"

#include <cstdarg>
#include <cstdio>

#include "kernels/common/tuning.h"

namespace lb {
namespace {

thread_local char last_error[320] = "";

// Far beyond any memory, and low enough that sizes in bits, rounded up to tiles, fit in 63 bits.
constexpr int64_t kMaxExtent = int64_t{1} << 56;

}  // namespace

void set_last_error(const char* format, ...) {
  va_list values;
  va_start(values, format);
  std::vsnprintf(last_error, sizeof last_error, format, values);
  va_end(values);
}

bool ArgumentCheck::require(bool holds, const char* name, const char* legal) {
  if (!holds && !failed_) set_last_error("%s: %s must be %s", launcher_, name, legal);
  failed_ |= !holds;
  return holds;
}

void ArgumentCheck::option(const char* name, int value, int last) {
  if (value >= 0 && value <= last) return;
  char legal[64];
  std::snprintf(legal, sizeof legal, "from 0 to %d, not %d", last, value);
  require(false, name, legal);
}

void ArgumentCheck::extent(const char* name, int64_t value) {
  require(value >= 0 && value <= kMaxExtent, name, "from 0 to 2^56");
}

InputTensor ArgumentCheck::input(const char* name, lb_input tensor, int64_t rows, int64_t cols, int bits) {
  const int64_t width = row_bytes(cols, bits);
  const int64_t pitch = tensor.pitch == 0 ? width : tensor.pitch;
  if (rows > 0 && cols > 0) {
    const int64_t unit = row_bytes(1, bits);
    require(tensor.data != nullptr, name, "given: its data is NULL");
    require(reinterpret_cast<std::uintptr_t>(tensor.data) % unit == 0 && pitch % unit == 0, name,
            "aligned to its element, in both address and pitch");
    require(pitch >= width, name, "given a pitch of at least one row's bytes, or 0");
    require(pitch <= kMaxExtent / rows, name, "smaller than 2^56 bytes");
  }
  return {{static_cast<const uint8_t*>(tensor.data), pitch}, rows, width};
}

OutputRows ArgumentCheck::output(const char* name, lb_output tensor, int64_t rows, int64_t cols, int bits) {
  OutputRows output{static_cast<uint8_t*>(tensor.data),
                    input(name, {tensor.data, tensor.pitch}, rows, cols, bits).pitch};
  const int64_t width = row_bytes(cols, bits);
  const bool whole_sectors = output.start_on(kSectorBytes) && width % kSectorBytes == 0;
  if (output.pitch > width && !whole_sectors && width <= Tuning::kMostGappedRowBytes)
    output.gapped_row_bytes = static_cast<uint32_t>(width);
  return output;
}

}  // namespace lb

const char* lb_last_error() { return lb::last_error; }
