// What the stand-in for the host runtime needs from the emulator.
#pragma once

#include <cstddef>

namespace lb::emu {

// What any NVIDIA GPU gives a block, and what a Hopper gives on request.
inline constexpr std::size_t kDefaultSharedBytes = std::size_t{48} << 10;
inline constexpr std::size_t kMostSharedBytes = std::size_t{227} << 10;

// What AMD's GPUs give a block, unasked: gfx950, and those before it.
inline constexpr std::size_t kGfx950SharedBytes = std::size_t{160} << 10;
inline constexpr std::size_t kAmdSharedBytes = std::size_t{64} << 10;

// Sets the most dynamic shared memory that this one kernel may have, for the rest of the process. False if no
// GPU has so much.
bool opt_in_to_shared_bytes(const void* kernel, std::size_t bytes);

// HIP with 32 lanes is on one of AMD's GPUs too. Returns true.
bool use_amd_shared_limit();

// Whether check_stream() refuses the default stream. reset() turns it off.
void forbid_default_stream(bool forbidden);

// Full of junk, and with its edges watched. Null if there is no memory.
void* allocate_buffer(std::size_t bytes);
void free_buffer(void* data);

}  // namespace lb::emu
