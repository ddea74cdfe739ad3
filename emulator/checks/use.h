// The ways to touch memory, and which of them race when nothing orders them.
#pragma once

#include <cstdint>

namespace lb::emu {

enum class Use : std::uint8_t {
  read,
  write,
  atomic_read,
  atomic_update,
  atomic_store,
  atomic_refinement,  // A maximum, minimum or compare-and-swap: these are commonly preceded by a plain read.
};

constexpr bool is_atomic(Use use) { return use != Use::read && use != Use::write; }
constexpr bool only_reads(Use use) { return use == Use::read || use == Use::atomic_read; }

constexpr bool conflict(Use a, Use b) {
  if (a == Use::write || b == Use::write) return true;
  if (a != Use::read && b != Use::read) return false;
  const Use other = a == Use::read ? b : a;
  return !only_reads(other) && other != Use::atomic_refinement;
}

}  // namespace lb::emu
