// How much shared memory a GPU gives a launch.
#pragma once

#include <cstddef>

namespace lb::emu {

// For any kernel, however it asks.
std::size_t most_shared_bytes();

void begin_shared_limit(std::size_t dynamic_bytes);

// Each of these refuses the launch if it is now known to need too much. A kernel's static variables are
// counted as its threads reach them.
void limit_shared_memory(void* instruction_of_kernel);
void count_static_shared(std::size_t bytes);

}  // namespace lb::emu
