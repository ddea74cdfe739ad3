// What the comparison needs of a GPU, or of the emulator that stands in for one.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

// Takes the program's argument, if any. Returns the device's name, or nothing if there is no device.
std::string open_device(const std::string& argument);

// Copies the buffers to the device, calls `launch` with their addresses there, and copies them back. Throws
// if the device fails.
void run_on_device(const std::vector<std::span<std::byte>>& buffers,
                   const std::function<void(const std::vector<void*>&)>& launch);
