// Where lastbit's own files are: programs in PREFIX/bin, the worker and the backends in PREFIX/lib/lastbit.
#pragma once

#include <string>

namespace lastbit {

std::string worker_program();

// The library of "emu", "emu64", "cuda" or "hip". Throws if it was not built.
std::string backend_library(const std::string& backend);

}  // namespace lastbit
