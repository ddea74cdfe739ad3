// cp.async, st.async, and the groups that asynchronous work is waited for in.
//
// The work is done when it is issued, but in the name of an agent that nobody knows of until the right wait.
// So a read or a write that comes too early is a race, even though its values would be right.
#include "emulator/ptx/decode/builder.h"
#include "mbarriers.h"

namespace lb::ptx {
namespace {

struct Waiting {
  Queue queue;
  bool commits = false;
  u32 pending = 0;
};

void commit_or_wait(Warp& any_warp, const Instruction& instruction, Lanes active) {
  WarpState& warp = state_of(any_warp);
  const auto [queue, commits, pending] = instruction.mode_as<Waiting>();
  if (commits) commit_group(warp, queue, active);
  if (pending == UINT32_MAX) return;
  wait_for_groups(warp, queue, active, pending);
  // A warpgroup's wgmma ends as one: kernels let one of its threads free the operands for all.
  constexpr int kWarpsInGroup = 4;
  if (queue == Queue::wgmma) {
    arrive_at_barrier(warp, instruction, kNamedBarriers + warp.number / kWarpsInGroup, kWarpsInGroup * kLanes,
                      true);
  }
}

Handler decode_group(Decoder& decoder, Queue queue) {
  const int kind = decoder.take_one_of({"commit_group", "wait_group", "wait_all"});
  if (kind < 0) return nullptr;
  if (queue == Queue::bulk_copies && kind == 1) decoder.take("read");
  decoder.set_mode(Waiting{queue, kind != 1,
                           kind == 0   ? UINT32_MAX
                           : kind == 1 ? static_cast<u32>(decoder.constant(0))
                                       : 0});
  return commit_or_wait;
}

// Operands: where to, where from (each a pair), how many bytes to read, and whether to read none. The mode is
// the size, whose rest is filled with zeros.
void copy_asynchronously(Warp& any_warp, const Instruction& instruction, Lanes active) {
  WarpState& warp = state_of(any_warp);
  const Accessor reader(warp, instruction, Use::read);
  const u32 bytes = instruction.mode;
  const Lanes ignoring = warp.predicate(instruction[5]);
  Addresses targets;
  Transfer copied;
  for_each_lane(active, [&](int lane) {
    const u32 count = has_lane(ignoring, lane) ? 0 : warp.lanes(instruction[4])[lane];
    if (count > bytes)
      warp.fail(Fault::illegal_operand, instruction, lane, "illegal copy", "reads more bytes than it writes");
    targets.of[lane] = address_in_lane(warp, instruction, 0, lane);
    std::memset(copied.data[lane], 0, sizeof copied.data[lane]);
    if (count == 0) return;
    const Spot source =
        locate(reader, lane, Space::global, address_in_lane(warp, instruction, 2, lane), count, bytes);
    count == 16 ? std::memcpy(copied.data[lane], source.data, 16)
                : std::memcpy(copied.data[lane], source.data, count);
  });
  store(reader.with(Use::write, agent_of(warp, Queue::copies)), targets, active, bytes, copied);
}

Handler decode_copy(Decoder& decoder) {
  if (const Handler handler = decode_group(decoder, Queue::copies)) return handler;
  if (decoder.take("mbarrier")) return decode_copy_arrival(decoder);
  decoder.need_one_of({"ca", "cg"});
  decoder.need_one_of({"shared", "shared::cta"});
  decoder.need_one_of({"global"});
  decoder.set_space(Space::shared);
  decoder.address_pair(decoder.term(0), Space::shared);
  decoder.address_pair(decoder.term(1), Space::global);
  const s64 bytes = decoder.constant(2);
  if (bytes != 4 && bytes != 8 && bytes != 16) decoder.refuse("the size must be 4, 8 or 16");
  decoder.set_mode(bytes);
  const bool has_limit = decoder.operand_count() > (decoder.has("L2::cache_hint") ? 4 : 3);
  const Symbol* limit = has_limit ? decoder.builder().find(decoder.term(3).name) : nullptr;
  const bool is_predicate = limit != nullptr && limit->kind == Symbol::Kind::register_ &&
                            decoder.builder().registers[limit->value].bits == 1;
  has_limit && !is_predicate ? decoder.source(3, Type::u32) : decoder.append_constant(bytes, Type::u32);
  is_predicate ? decoder.source(3, Type::pred) : decoder.append_constant(0, Type::pred);
  take_cache_hints(decoder, has_limit ? 4 : 3);
  return copy_asynchronously;
}

// Operands: where to, the mbarrier (each a pair), and the values. The mode is the operation of red.async.
void store_asynchronously(Warp& warp, const Instruction& instruction, Lanes active) {
  constexpr int kFirstValue = 4;
  const auto combine = instruction.mode_as<Combine>();
  const int width = instruction[kFirstValue].bits / 8;
  const int bytes = width * (instruction.operand_count - kFirstValue);
  for_each_lane(active, [&](int lane) {
    Mbarrier& mbarrier = find_mbarrier(warp, instruction, lane, instruction.space,
                                       address_in_lane(warp, instruction, 2, lane));
    const Accessor by = Accessor(warp, instruction, Use::write)
                            .with(combine == nullptr ? Use::write : Use::atomic_update, mbarrier.agent);
    Spot spot =
        locate(by, lane, instruction.space, address_in_lane(warp, instruction, 0, lane), bytes, bytes);
    for (int i = kFirstValue; i < instruction.operand_count; ++i, spot = spot.after(width)) {
      update_atomically(by, lane, spot, width, combine, value_in_lane(warp, instruction[i], lane));
      if (has_lane(warp.unwritten(instruction[i]), lane)) mark_unwritten(by, spot, 0, width);
    }
    release(by.warp, mbarrier.gathering);
    complete_bytes(by.warp, mbarrier, bytes);
  });
}

Handler decode_asynchronous_store(Decoder& decoder) {
  take_semantics(decoder, Semantics::weak);
  const Space space = decoder.take_space();
  decoder.need_one_of({"mbarrier::complete_tx::bytes"});
  const std::string_view operation = decoder.mnemonic() == "red" ? need_atomic_name(decoder) : "";
  const int count = 1 << (decoder.take_one_of({"v2", "v4"}) + 1);
  const Type type = decoder.need_type();
  if (bits_of(type) < 32 || bits_of(type) * count > 128) decoder.refuse("an access must have 4 to 16 bytes");
  if (!operation.empty()) decoder.set_mode(atomic_operation(decoder, operation, type).combine);
  decoder.address_pair(decoder.term(0), space);
  decoder.address_pair(decoder.term(2), space);
  decoder.source(1, type, count);
  return store_asynchronously;
}

// ptxas keeps the accumulators of a wgmma safe by itself, so only shared memory needs the waits.
Handler decode_wgmma_ordering(Decoder& decoder) {
  decoder.need_one_of({"sync"});
  decoder.need_one_of({"aligned"});
  decoder.set_meeting(Meeting::warp);
  return decoder.take("fence") ? do_nothing : decode_group(decoder, Queue::wgmma);
}

}  // namespace

Handler decode_asynchronous(Decoder& decoder) {
  const std::string_view name = decoder.mnemonic();
  const bool is_marked = (name == "cp" || name == "st" || name == "red") && decoder.take("async");
  if (!is_marked && name != "mbarrier" && name != "tensormap" && name != "wgmma") return nullptr;
  Program& program = decoder.builder().program;
  program.has_queues |= name == "wgmma" || (name == "cp" && !decoder.has("prefetch"));
  program.has_mbarriers |= name == "mbarrier";
  if (decoder.has("mma_async")) return nullptr;
  decoder.set_taint(Taint::own);
  if (name == "wgmma") return decode_wgmma_ordering(decoder);
  if (name == "mbarrier") return decode_mbarrier(decoder);
  if (name == "tensormap") return decode_tensor_map_update(decoder);
  if (name != "cp") return decode_asynchronous_store(decoder);
  if (!decoder.take("bulk")) return decode_copy(decoder);
  const Handler group = decode_group(decoder, Queue::bulk_copies);
  return group != nullptr ? group : decode_bulk_copy(decoder);
}

}  // namespace lb::ptx
