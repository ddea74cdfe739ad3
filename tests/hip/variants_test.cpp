// Variants are named from mangled symbols, which a HIP compiler spells in its own way.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <set>
#include <sstream>
#include <stdexcept>
#include <string>

#include "lastbit/plugin.h"

namespace {

std::set<std::string> variants_in(const char* library) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw std::runtime_error(dlerror());
  const lb_subject* subject = reinterpret_cast<decltype(&lb_subjects)>(dlsym(handle, "lb_subjects"))(0);
  std::set<std::string> variants;
  std::istringstream ops(subject->ops);
  for (std::string op; ops >> op;) {
    for (size_t i = 0; const char* name = subject->variant(subject, op.c_str(), i); ++i)
      variants.insert(op + " " + name);
  }
  return variants;
}

TEST(HipBackend, HasTheVariantsOfTheEmulator) {
  const auto emulated = variants_in(EMU_BACKEND);
  ASSERT_FALSE(emulated.empty());
  EXPECT_EQ(variants_in(HIP_BACKEND), emulated);
}

}  // namespace
