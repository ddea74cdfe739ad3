// Forbids reads just outside the tensors of a call. Writes there are left to the harness's guards.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lb::emu {

// `name` must last until the buffer is forgotten.
void watch_buffer(const char* name, const void* data, std::size_t bytes);
void forget_buffer(const void* data);

// A filter that spares most reads a search: false for a line of memory that is near no buffer's edge.
inline constexpr int kFilterShift = 8;
inline constexpr std::size_t kFilterLines = 1 << 14;
extern bool near_an_edge[kFilterLines];

inline bool may_be_outside(const void* address) {
  return near_an_edge[(reinterpret_cast<std::uintptr_t>(address) >> kFilterShift) % kFilterLines];
}

// The margins follow the buffers only when this is called: before each launch.
void raise_margins();
void lower_margins();

void check_read(const void* address, std::size_t bytes, const void* instruction);

}  // namespace lb::emu
