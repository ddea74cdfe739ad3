// The accesses of a whole warp. Those that lie wholly in the block's own shared memory have a faster way.
#include "memory.h"

#include <utility>

#include "ordering.h"
#include "spots.h"

namespace lb::ptx {
namespace {

template <int kBytes>
u64 states_at(const u8* states) {
  u64 words[2] = {};
  std::memcpy(words, states, kBytes);
  return words[0] | words[1];
}

constexpr u64 kAnyOutside = 0x0101010101010101 * Bytes::kOutside;

// Lists the lanes whose accesses are aligned, and inside the variables of the block's own shared memory.
// Returns whether any lane met unwritten bytes.
template <int kBytes>
bool list_ordinary(const Accessor& by, const Addresses& addresses, Lanes active, ListedAccess& access) {
  const std::vector<u8>& all_states = by.warp.block->shared.states;
  const u8* const states = all_states.data();
  const u64 size = all_states.size();
  const bool is_generic = by.instruction.space == Space::generic;
  const u64 window = is_generic ? kSharedWindow : 0;
  const u64 used_bits = is_generic ? ~u64{0} : ~u32{0};
  Lanes ordinary = active;
  u64 met = 0;
  for_each_lane(active, [&](int lane) {
    const u64 at = (addresses.of[lane] - window) & used_bits;
    access.addresses[lane] = at;
    const u64 state = at >= size || at % kBytes != 0 ? kAnyOutside : states_at<kBytes>(states + at);
    met |= state;
    if ((state & kAnyOutside) != 0) ordinary ^= lane_bit(lane);
  });
  access.bytes = kBytes;
  access.lanes = ordinary;
  return met != 0;
}

void copy_unwritten(const Accessor& by, const Spot& spot, int lane, int bytes, Transfer& into) {
  into.with_unwritten |= lane_bit(lane);
  into.unwritten[lane] = 0;
  for (int byte = 0; byte < bytes; ++byte) into.unwritten[lane] |= is_unwritten(by, spot, byte) << byte;
}

void copy_unwritten(const Accessor& by, const Transfer& from, int lane, int bytes, const Spot& spot) {
  for (int byte = 0; byte < bytes; ++byte) {
    if ((from.unwritten[lane] >> byte & 1) != 0) mark_unwritten(by, spot, byte, 1);
  }
}

Spot spot_in(Block& block, u32 address) {
  return {&block.shared.data[address], &block.shared, &block, address};
}

// These return the lanes that they leave to the slow way.
template <int kBytes>
Lanes load_shared(const Accessor& by, const Addresses& addresses, Lanes active, Transfer& into) {
  Block& block = *by.warp.block;
  RaceDetector detector(by);
  ListedAccess access;
  access.stamp = detector.stamp_of(0);
  const bool has_unwritten = list_ordinary<kBytes>(by, addresses, active, access);
  const u8* const data = block.shared.data.data();
  for_each_lane(access.lanes,
                [&](int lane) { std::memcpy(into.data[lane], data + access.addresses[lane], kBytes); });
  if (!block.first_touches.take<kBytes, false>(access, access.lanes)) {
    for_each_lane(access.lanes,
                  [&](int lane) { detector.read(block, access.addresses[lane], kBytes, lane); });
  }
  for_each_lane(has_unwritten ? access.lanes : 0, [&](int lane) {
    const Spot spot = spot_in(block, access.addresses[lane]);
    if (states_at<kBytes>(spot.states()) != 0 && find_unwritten(by, lane, spot, kBytes))
      copy_unwritten(by, spot, lane, kBytes, into);
  });
  return active & ~access.lanes;
}

// Leaves out each lane that stores just what the one before it does.
template <int kBytes>
Lanes distinct_stores(const ListedAccess& access, const Transfer& from) {
  Lanes distinct = access.lanes;
  int before = std::countr_zero(access.lanes);
  for_each_lane(access.lanes & (access.lanes - 1), [&](int lane) {
    if (access.addresses[lane] == access.addresses[before] &&
        std::memcmp(from.data[lane], from.data[before], kBytes) == 0) {
      distinct ^= lane_bit(lane);
    }
    before = lane;
  });
  return distinct;
}

// Triton lets all lanes store their results of a reduction to one place, although these may be rounded apart.
// So there each lane counts as storing the value that wins.
template <int kBytes>
void adopt_winners(const ListedAccess& access, u8* memory, Transfer& values) {
  Transfer old;
  const auto place = [&](int lane) { return memory + access.addresses[lane]; };
  for_each_lane(access.lanes, [&](int lane) { std::memcpy(old.data[lane], place(lane), kBytes); });
  for_each_storing_lane<kBytes>(access.lanes,
                                [&](int lane) { std::memcpy(place(lane), values.data[lane], kBytes); });
  for_each_lane(access.lanes, [&](int lane) { std::memcpy(values.data[lane], place(lane), kBytes); });
  for_each_lane(access.lanes, [&](int lane) { std::memcpy(place(lane), old.data[lane], kBytes); });
}

template <int kBytes>
Lanes store_shared(const Accessor& by, const Addresses& addresses, Lanes active, const Transfer& from) {
  Block& block = *by.warp.block;
  RaceDetector detector(by);
  ListedAccess access;
  access.stamp = detector.stamp_of(0);
  list_ordinary<kBytes>(by, addresses, active, access);
  u8* const data = block.shared.data.data();
  u8* const states = block.shared.states.data();
  const auto put = [&](int lane, const u8* value) {
    std::memcpy(data + access.addresses[lane], value, kBytes);
    std::memset(states + access.addresses[lane], Bytes::kWritten, kBytes);
  };
  if (const Lanes distinct = distinct_stores<kBytes>(access, from);
      block.first_touches.take<kBytes, true>(access, distinct)) {
    for_each_lane(distinct, [&](int lane) { put(lane, from.data[lane]); });
  } else {
    Transfer values = from;
    if (by.warp.grid->program.is_from_triton) adopt_winners<kBytes>(access, data, values);
    for_each_storing_lane<kBytes>(access.lanes, [&](int lane) {
      detector.write(block, access.addresses[lane], kBytes, lane,
                     by.use == Use::write ? values.data[lane] : nullptr);
      put(lane, values.data[lane]);
    });
  }
  for_each_lane(access.lanes & from.with_unwritten, [&](int lane) {
    copy_unwritten(by, from, lane, kBytes, spot_in(block, access.addresses[lane]));
  });
  ++by.warp.grid->changes;
  return active & ~access.lanes;
}

bool may_be_shared(Space space) {
  return space == Space::shared || space == Space::cluster || space == Space::generic;
}

void check_address(Warp& warp, const Instruction& instruction, int index, Lanes active) {
  if (warp.tainted && (warp.unwritten(instruction[index]) & active) != 0) {
    report_unwritten(state_of(warp), instruction, "an address");
  }
}

}  // namespace

Addresses addresses_of(Warp& warp, const Instruction& instruction, int index, Lanes active) {
  check_address(warp, instruction, index, active);
  Addresses addresses;
  const s32 displacement = instruction.displacement;
  if (instruction[index].bits == 64) {
    const u64* bases = warp.lanes<u64>(instruction[index]);
    for (int lane = 0; lane < kLanes; ++lane) addresses.of[lane] = bases[lane] + displacement;
  } else {
    const u32* bases = warp.lanes(instruction[index]);
    for (int lane = 0; lane < kLanes; ++lane)
      addresses.of[lane] = bases[lane] + static_cast<u32>(displacement);
  }
  return addresses;
}

u64 address_in_lane(Warp& warp, const Instruction& instruction, int index, int lane) {
  check_address(warp, instruction, index, lane_bit(lane));
  const u32 displacement = *warp.lanes(instruction[index + 1]);
  if (instruction[index].bits != 64) return warp.lanes(instruction[index])[lane] + displacement;
  return warp.lanes<u64>(instruction[index])[lane] + static_cast<s32>(displacement);
}

void load(const Accessor& by, const Addresses& addresses, Lanes active, int bytes, Transfer& into) {
  constexpr std::array kFastLoads{load_shared<1>, load_shared<2>, load_shared<4>, load_shared<8>,
                                  load_shared<16>};
  const Space space = by.instruction.space;
  into.with_unwritten = 0;
  if (may_be_shared(space)) active = kFastLoads[std::countr_zero<u32>(bytes)](by, addresses, active, into);

  for_each_lane(active, [&](int lane) {
    const Spot spot = locate(by, lane, space, addresses.of[lane], bytes, bytes);
    std::memcpy(into.data[lane], spot.data, bytes);
    if (note_read(by, lane, spot, bytes)) copy_unwritten(by, spot, lane, bytes, into);
  });
}

void store(const Accessor& by, const Addresses& addresses, Lanes active, int bytes, const Transfer& from) {
  constexpr std::array kFastStores{store_shared<1>, store_shared<2>, store_shared<4>, store_shared<8>,
                                   store_shared<16>};
  const Space space = by.instruction.space;
  if (may_be_shared(space)) active = kFastStores[std::countr_zero<u32>(bytes)](by, addresses, active, from);
  for_each_lane(active, [&](int lane) {
    const Spot spot = locate(by, lane, space, addresses.of[lane], bytes, bytes);
    write(by, lane, spot, from.data[lane], bytes);
    if (has_lane(from.with_unwritten, lane)) copy_unwritten(by, from, lane, bytes, spot);
  });
}

void load(Warp& warp, const Instruction& instruction, const Addresses& addresses, Lanes active, int bytes,
          Transfer& into) {
  load({warp, instruction, Use::read}, addresses, active, bytes, into);
}

void store(Warp& warp, const Instruction& instruction, const Addresses& addresses, Lanes active, int bytes,
           const Transfer& from) {
  store({warp, instruction, Use::write}, addresses, active, bytes, from);
}

SharedBytes read_for_wgmma(Warp& warp, const Instruction& instruction, u32 address, u32 bytes) {
  Accessor by(warp, instruction, Use::read);
  by.agent = agent_of(by.warp, Queue::wgmma);
  Bytes& shared = by.warp.block->shared;
  if (bytes == 16 && address % 16 == 0 && address < shared.data.size() &&
      states_at<16>(&shared.states[address]) == 0) {
    RaceDetector(by).read(*by.warp.block, address, 16, 0);
    return {&shared.data[address], &shared.states[address]};
  }
  const Spot spot = locate(by, 0, Space::shared, address, bytes, 16);
  note_read(by, 0, spot, bytes);
  return {spot.data, spot.states()};
}

}  // namespace lb::ptx
