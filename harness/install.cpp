#include "harness/install.h"

#include <filesystem>

#include "harness/text.h"

namespace lastbit {
namespace {

namespace fs = std::filesystem;

fs::path library_folder() {
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  return here.filename() == "lastbit" && here.parent_path().filename() == "lib"
             ? here
             : here.parent_path() / "lib/lastbit";
}

}  // namespace

std::string worker_program() { return library_folder() / "lastbit-worker"; }

std::string backend_library(const std::string& backend) {
  const fs::path path = library_folder() / ((backend == "emu64" ? "emu" : backend) + ".so");
  if (!fs::exists(path)) fail("it was left out of this build");
  return path;
}

}  // namespace lastbit
