#pragma once

#include <cstdint>
#include <vector>

namespace lastbit::fuzz {

// The bytes from which a case is drawn.
using Input = std::vector<std::uint8_t>;

}  // namespace lastbit::fuzz
