// What loads, stores, atomics and copies share: their place in the memory model, and their cache hints.
#pragma once

#include "dispatch.h"
#include "emulator/ptx/machine/ordering.h"
#include "emulator/ptx/machine/spots.h"
#include "emulator/ptx/parse/syntax.h"

namespace lb::ptx {

enum class Semantics : u8 { weak, volatile_, relaxed, acquire, release, acquire_release };

// Also takes the scope, which makes no difference here.
inline Semantics take_semantics(Decoder& decoder, Semantics otherwise) {
  const int named = decoder.take_one_of({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  decoder.take_one_of({"cta", "cluster", "gpu", "sys"});
  return named < 0 ? otherwise : static_cast<Semantics>(named);
}

// `index` is where the policy stands, if there is one.
inline void take_cache_hints(Decoder& decoder, int index) {
  decoder.take_one_of(
      {"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  decoder.take_one_of({"L2::64B", "L2::128B", "L2::256B"});
  if (decoder.take("L2::cache_hint")) decoder.term(index);
}

// A load that another thread's store may answer. The loop around it may be a wait.
inline void note_poll(WarpState& warp, Space space) {
  order_after_fences(warp);
  warp.has_polled = true;
  warp.cluster->has_passed_barrier = true;
  if (space == Space::shared || space == Space::cluster) return;
  ++warp.grid->global_polls;
  warp.cluster->has_synchronized_globally = true;
}

// The operation of an atomic or of a reducing copy, with its type. Null for cas.
struct AtomicOperation {
  Combine combine;
  Use use;
};
AtomicOperation atomic_operation(const Decoder& decoder, std::string_view name, Type type);
Combine find_atomic(std::string_view name, Type type);  // Null if there is none.
std::string_view need_atomic_name(Decoder& decoder);

// One element of that type in memory. Returns its old value.
u64 update_atomically(const Accessor& by, int lane, const Spot& spot, int bytes, Combine combine,
                      u64 operand);

}  // namespace lb::ptx
