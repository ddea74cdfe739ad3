#include "shared_limit.h"

#include <unwind.h>

#include <map>
#include <optional>

#include "block.h"
#include "remarks.h"

namespace lb::emu {
namespace {

std::size_t default_bytes = kDefaultSharedBytes;

// Of the running launch.
std::size_t static_bytes = 0;
std::size_t dynamic_bytes = 0;
std::optional<std::size_t> opted_bytes;

// By kernel. A static initializer may opt in.
std::map<const void*, std::size_t>& opt_ins() {
  static std::map<const void*, std::size_t> bytes;
  return bytes;
}

void refuse_over(std::size_t bytes, std::size_t limit, const char* kind, const char* whose) {
  if (bytes <= limit) return;
  raise_fault("launch refused: the kernel uses at least %zu bytes of %sshared memory, and %s %zu", bytes,
              kind, whose, limit);
}

void check_launch() {
  const std::size_t total = static_bytes + dynamic_bytes;
  if (warpSize == 64) {
    refuse_over(total, kGfx950SharedBytes, "", "gfx950 gives");
    if (total > kAmdSharedBytes)
      add_caveat("a launch has over 64 KB of shared memory, which gfx950 gives and gfx942 does not");
    return;
  }
  refuse_over(static_bytes, default_bytes, "static ", "a GPU gives");
  // cudaFuncSetAttribute fails, and changes nothing, if it leaves no room for the static variables.
  if (opted_bytes && static_bytes + *opted_bytes <= kMostSharedBytes) {
    refuse_over(dynamic_bytes, *opted_bytes, "dynamic ", "cudaFuncSetAttribute gave it");
  } else {
    refuse_over(total, default_bytes, "",
                opted_bytes
                    ? "as cudaFuncSetAttribute asked for more than its static variables leave, a GPU gives"
                    : "without cudaFuncSetAttribute for this kernel a GPU gives");
  }
}

}  // namespace

std::size_t most_shared_bytes() { return warpSize == 64 ? kGfx950SharedBytes : kMostSharedBytes; }

bool use_amd_shared_limit() {
  default_bytes = kAmdSharedBytes;
  return true;
}

bool opt_in_to_shared_bytes(const void* kernel, std::size_t bytes) {
  if (bytes > most_shared_bytes()) return false;
  opt_ins()[kernel] = bytes;
  return true;
}

void begin_shared_limit(std::size_t bytes) {
  static_bytes = 0;
  dynamic_bytes = bytes;
  opted_bytes.reset();
}

void limit_shared_memory(void* instruction_of_kernel) {
  if (!opt_ins().empty()) {
    const auto found = opt_ins().find(_Unwind_FindEnclosingFunction(instruction_of_kernel));
    if (found != opt_ins().end()) opted_bytes = found->second;
  }
  check_launch();
}

void count_static_shared(std::size_t bytes) {
  static_bytes += bytes;
  check_launch();
}

}  // namespace lb::emu
