// Kernels are compiled with -fsanitize=alignment, which makes the compiler test every pointer that they
// dereference. This stands in for UBSan's handler, and turns a failed test into an emulator fault.
#include <cstdint>

#include "block.h"

namespace {

// The layout that GCC and Clang both pass.
struct TypeMismatch {
  const char* file;
  std::uint32_t line;
  std::uint32_t column;
  const void* type;
  std::uint8_t log2_alignment;
};

}  // namespace

extern "C" void __ubsan_handle_type_mismatch_v1(void* details, void* pointer) {
  const auto* access = static_cast<const TypeMismatch*>(details);
  lb::emu::raise_finding(
      lb::emu::describe_misaligned(reinterpret_cast<std::uintptr_t>(pointer), 1U << access->log2_alignment,
                                   lb::emu::describe_site({access->file, static_cast<int>(access->line)})));
}
