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
  const unsigned alignment = 1U << access->log2_alignment;
  const auto excess = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(pointer) % alignment);
  lb::emu::raise_fault("misaligned access: an address that needs %u-byte alignment is off by %u, at %s:%u",
                       alignment, excess, lb::emu::file_name(access->file), access->line);
}
