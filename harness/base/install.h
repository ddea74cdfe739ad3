// Where lastbit's own files are: programs in PREFIX/bin, the worker and the backends in PREFIX/lib/lastbit.
// The Python package is such a prefix, with its extension module at the top.
#pragma once

#include <string>

namespace lastbit {

std::string library_folder();

std::string worker_program();

// The library of "emu", "emu64", "cuda" or "hip". Throws if it was not built.
std::string backend_library(const std::string& backend);

}  // namespace lastbit
