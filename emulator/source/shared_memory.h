// Shared memory is one mapping, in which the declarations lie far apart.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "emulator.h"

namespace lb::emu {

inline constexpr std::size_t kSharedMappingBytes = std::size_t{256} << 20;

// Until something is declared, an address at which no program has memory.
extern std::uintptr_t shared_mapping;

inline bool is_shared(const volatile void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - shared_mapping < kSharedMappingBytes;
}

struct SharedVariable : SharedDeclaration {
  std::uint8_t* data;
  std::size_t number;  // Variables are numbered from 0.
  bool in_use;

  // "element 3 of tile (declared at FILE:LINE)"
  std::string describe(std::ptrdiff_t byte) const;
};

void begin_shared_memory(std::size_t dynamic_bytes);
bool launch_has_shared_memory();
void refill_shared_memory();
void end_shared_memory();

// Tests an access by the running thread for its bounds, and then for a race.
void access_shared(const volatile void* address, std::size_t bytes, Use use, const void* instruction);

}  // namespace lb::emu
