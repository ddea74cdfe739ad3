// The usual `dims` of a tensor.
#pragma once

#include <string>
#include <vector>

namespace lastbit {

inline const std::vector<std::string> kMatrix{"rows", "cols"};
inline const std::vector<std::string> kMatrices{"batch", "rows", "cols"};

}  // namespace lastbit
