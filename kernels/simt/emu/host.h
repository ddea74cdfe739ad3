// What the stand-in for the host runtime needs from the emulator.
#pragma once

#include <cstddef>

namespace lb::emu {

// What any NVIDIA GPU gives a block, and what a Hopper gives on request.
inline constexpr std::size_t kDefaultSharedBytes = std::size_t{48} << 10;
inline constexpr std::size_t kMostSharedBytes = std::size_t{227} << 10;

// Whether check_stream() refuses the default stream. reset() turns it off.
void forbid_default_stream(bool forbidden);

// Full of junk, and with its edges watched. Null if there is no memory.
void* allocate_buffer(std::size_t bytes);
void free_buffer(void* data);

}  // namespace lb::emu
