// ld and st. Global memory has fast ways of its own, as it needs only its bounds and alignment checked.
#include "emulator/ptx/decode/builder.h"
#include "emulator/ptx/machine/global_access.h"
#include "semantics.h"

namespace lb::ptx {
namespace {

bool may_be_global(Space space) {
  return space != Space::shared && space != Space::cluster && space != Space::local;
}

void load_shadows(WarpState& warp, const Instruction& instruction, Lanes active, int count,
                  const Transfer& loaded) {
  const int bytes = instruction[0].bits / 8;
  for (int i = 0; i < count; ++i) {
    warp.set_unwritten(instruction[i], loaded.with_unwritten, active);
    for_each_lane(loaded.with_unwritten, [&](int lane) {
      u64 bits = 0;
      for (int byte = 0; byte < bytes; ++byte)
        bits |= (loaded.unwritten[lane] >> (i * bytes + byte) & 1) * u64{0xFF} << 8 * byte;
      set_lane(warp, shadow_of(warp, instruction[i]), lane, bits);
    });
  }
}

void store_shadows(WarpState& warp, const Instruction& instruction, Lanes active, int count,
                   Transfer& stored) {
  const int bytes = instruction[1].bits / 8;
  std::fill_n(stored.unwritten, kLanes, 0);
  for (int i = 0; i < count; ++i) {
    const Lanes lanes = warp.unwritten(instruction[1 + i]) & active;
    stored.with_unwritten |= lanes;
    for_each_lane(lanes, [&](int lane) {
      const u64 bits = value_in_lane(warp, shadow_of(warp, instruction[1 + i]), lane);
      for (int byte = 0; byte < bytes; ++byte)
        stored.unwritten[lane] |= ((bits >> 8 * byte & 0xFF) != 0) << (i * bytes + byte);
    });
  }
}

// Operands: the elements, and the address.
template <class T, int kCount>
void load_registers(Warp& any_warp, const Instruction& instruction, Lanes active) {
  WarpState& warp = state_of(any_warp);
  const bool is_weak = instruction.mode_as<Semantics>() == Semantics::weak;
  if (!is_weak) note_poll(warp, instruction.space);
  Cell<T>* cells[kCount];
  for (int i = 0; i < kCount; ++i) cells[i] = warp.lanes<Cell<T>>(instruction[i]);
  const auto take = [&](int lane, const T* from) {
    for (int i = 0; i < kCount; ++i) cells[i][lane] = from[i];
  };
  GlobalAccess<sizeof(T) * kCount> global;
  if (may_be_global(instruction.space) && global.begin_load(warp, instruction, instruction[kCount], active)) {
    if (!global.is_contiguous)
      return for_each_of_many(active, [&](int lane) { take(lane, global.template of<T>(lane)); });
    const T* from = global.template of<T>(0);
    alignas(32) Cell<T> values[kCount][kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int i = 0; i < kCount; ++i) values[i][lane] = from[lane * kCount + i];
    }
    for (int i = 0; i < kCount; ++i) warp.write(instruction[i], values[i], kAllLanes);
    return;
  }
  Transfer loaded;
  load({warp, instruction, is_weak ? Use::read : Use::atomic_read},
       addresses_of(warp, instruction, kCount, active), active, sizeof(T) * kCount, loaded);
  for_each_of_many(active, [&](int lane) { take(lane, reinterpret_cast<const T*>(loaded.data[lane])); });
  if (warp.tainted || loaded.with_unwritten != 0) load_shadows(warp, instruction, active, kCount, loaded);
}

// `volatile` orders nothing, except that after a fence it can set a flag.
Use use_of_store(WarpState& warp, Semantics semantics) {
  if (semantics == Semantics::release) note_fence(warp);
  const bool is_plain =
      semantics == Semantics::weak || (semantics == Semantics::volatile_ && !warp.clock.has_fenced);
  return is_plain ? Use::write : Use::atomic_store;
}

// Operands: the address, and the elements.
template <class T, int kCount>
void store_registers(Warp& any_warp, const Instruction& instruction, Lanes active) {
  WarpState& warp = state_of(any_warp);
  const Use use = use_of_store(warp, instruction.mode_as<Semantics>());
  const Cell<T>* cells[kCount];
  for (int i = 0; i < kCount; ++i) cells[i] = warp.lanes<Cell<T>>(instruction[1 + i]);
  const auto give = [&](int lane, T* __restrict into) {
    for (int i = 0; i < kCount; ++i) into[i] = static_cast<T>(cells[i][lane]);
  };
  GlobalAccess<sizeof(T) * kCount> global;
  if (may_be_global(instruction.space) && use == Use::write &&
      global.begin_store(warp, instruction, instruction[0], active)) {
    if (!global.is_contiguous) {
      // CUDA promises no lane that its store wins, so the reverse order lets another.
      const auto put = [&](int lane) { give(lane, global.template of<T>(lane)); };
      if (warp.grid->launch.schedule % 2 == 1) return for_each_of_many(active, put);
      return for_each_storing_lane<sizeof(T) * kCount>(active, put);
    }
    alignas(32) T values[kLanes * kCount];
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int i = 0; i < kCount; ++i) values[lane * kCount + i] = static_cast<T>(cells[i][lane]);
    }
    std::memcpy(global.template of<T>(0), values, sizeof values);
    return;
  }
  const Addresses addresses = addresses_of(warp, instruction, 0, active);
  Transfer stored;
  for_each_of_many(active, [&](int lane) { give(lane, reinterpret_cast<T*>(stored.data[lane])); });
  if (warp.tainted) store_shadows(warp, instruction, active, kCount, stored);
  store({warp, instruction, use}, addresses, active, sizeof(T) * kCount, stored);
}

template <class T>
Handler accessor_of(bool stores, int count) {
  if (count == 1) return stores ? store_registers<T, 1> : load_registers<T, 1>;
  if (count == 2) return stores ? store_registers<T, 2> : load_registers<T, 2>;
  if constexpr (sizeof(T) < 8) return stores ? store_registers<T, 4> : load_registers<T, 4>;
  return nullptr;
}

Handler decode_access(Decoder& decoder, bool stores) {
  decoder.take_space();
  decoder.set_mode(take_semantics(decoder, Semantics::weak));
  decoder.set_taint(Taint::own);
  if (stores) decoder.take_one_of({"wb", "cg", "cs", "wt"});
  if (!stores) decoder.take_one_of({"ca", "cg", "cs", "lu", "cv"});
  if (!stores) decoder.take("nc");
  take_cache_hints(decoder, 2);
  const int count = 1 << (decoder.take_one_of({"v2", "v4"}) + 1);
  const Type type = decoder.need_type();
  const int bits = bits_of(type);
  if (bits < 8 || bits * count > 128) decoder.refuse("an access must have 1 to 16 bytes");
  if (!stores) decoder.destination(0, type, count);
  decoder.address(stores ? 0 : 1);
  if (stores) decoder.source(1, type, count);
  if (bits == 8) return accessor_of<u8>(stores, count);
  return by_width(type, [&]<class T>(T) { return accessor_of<T>(stores, count); });
}

void fence(Warp& warp, const Instruction&, Lanes) {
  note_fence(state_of(warp));
  order_after_fences(state_of(warp));
}

Handler decode_fence(Decoder& decoder) {
  const bool is_between_proxies = decoder.take("proxy");
  if (is_between_proxies) {
    if (decoder.need_one_of({"alias", "async", "async::generic", "tensormap::generic"}) == 3 &&
        decoder.has("acquire")) {
      decoder.term(0);
      decoder.constant(1);
    }
    decoder.take_space();
  }
  decoder.take_one_of({"mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"});
  decoder.take_one_of({"sc", "acq_rel", "acquire", "release"});
  decoder.take_one_of({"cta", "cluster", "gpu", "gl", "sys"});
  return is_between_proxies ? do_nothing : fence;
}

// What only speeds a GPU up. Launches run one after another here, so griddepcontrol has nothing to wait for.
Handler decode_hint(Decoder& decoder) {
  if (decoder.mnemonic() == "griddepcontrol")
    return decoder.need_one_of({"wait", "launch_dependents"}), do_nothing;
  if (decoder.mnemonic() == "createpolicy") {
    decoder.need_one_of({"fractional", "range", "cvt"});
    while (!decoder.take_starting("L2").empty()) continue;
    decoder.take_space();
    decoder.destination(0, decoder.need_type({Type::b64}));
    for (int i = 1; i < decoder.operand_count(); ++i) decoder.term(i);
    return lanewise([]() { return u64{0}; });
  }
  decoder.take_space();
  decoder.need_one_of({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
  decoder.term(0);
  return do_nothing;
}

}  // namespace

Handler decode_memory(Decoder& decoder) {
  const std::string_view name = decoder.mnemonic();
  if (decoder.has("async")) return name == "fence" ? decode_fence(decoder) : nullptr;
  if (name == "ld" || name == "ldu" || name == "st") return decode_access(decoder, name == "st");
  if (name == "atom" || name == "red") return decode_atomic(decoder);
  if (name == "fence" || name == "membar") return decode_fence(decoder);
  if (name == "prefetch" || name == "prefetchu" || name == "createpolicy" || name == "griddepcontrol")
    return decode_hint(decoder);
  return nullptr;
}

}  // namespace lb::ptx
