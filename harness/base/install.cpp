#include "harness/base/install.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "harness/base/text.h"

namespace lastbit {
namespace {

namespace fs = std::filesystem;

// The program or the shared library that this code is part of.
fs::path own_file() {
  Dl_info info;
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_file), &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  return object != nullptr && *object->l_name != '\0' ? fs::absolute(object->l_name)
                                                      : fs::read_symlink("/proc/self/exe");
}

}  // namespace

std::string library_folder() {
  const fs::path here = own_file().parent_path();
  if (here.filename() == "lastbit" && here.parent_path().filename() == "lib") return here;
  return (fs::exists(here / "lib/lastbit") ? here : here.parent_path()) / "lib/lastbit";
}

std::string worker_program() { return library_folder() + "/lastbit-worker"; }

std::string backend_library(const std::string& backend) {
  std::string path = library_folder() + "/" + (backend == "emu64" ? "emu" : backend) + ".so";
  if (!fs::exists(path)) fail("it was left out of this build");
  return path;
}

}  // namespace lastbit
