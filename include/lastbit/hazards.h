// What the emulator takes for a fault by default, and yet does no harm in some kernels.
#pragma once

#include <array>
#include <string_view>

namespace lb::emu {

// `early_return` is always allowed.
enum class Hazard { race, unwritten_read, early_return };

// As `--allow` spells them, in the order of Hazard.
inline constexpr std::array<std::string_view, 2> kHazardNames = {"race", "unwritten_read"};

}  // namespace lb::emu
