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

// The address in the block's shared memory, or else one past its end.
template <int kBytes>
u64 own_shared_address(Space space, u64 address) {
  const u64 own = space == Space::generic ? address - kSharedWindow : static_cast<u32>(address);
  return own % kBytes == 0 ? own : ~u64{0};
}

template <int kBytes>
bool is_one_store(const Addresses& addresses, Lanes active, const Transfer& from) {
  const int first = std::countr_zero(active);
  for (Lanes rest = active; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    if (addresses.of[lane] != addresses.of[first] ||
        std::memcmp(from.data[lane], from.data[first], kBytes) != 0)
      return false;
  }
  return true;
}

// These return the lanes that they leave to the slow way.
template <int kBytes>
[[gnu::flatten]] Lanes load_shared(const Accessor& by, const Addresses& addresses, Lanes active,
                                   Transfer& into) {
  Block& block = *by.warp.block;
  const u8* const data = block.shared.data.data();
  const u8* const states = block.shared.states.data();
  const u64 size = block.shared.data.size();
  const Space space = by.instruction.space;
  RaceDetector detector(by);
  Lanes left = 0;
  u64 recorded[2] = {size, size};  // Two readers of an address are as good as all.
  for_each_lane(active, [&](int lane) {
    const u64 at = own_shared_address<kBytes>(space, addresses.of[lane]);
    if (at >= size || states_at<kBytes>(states + at) != 0) {
      left |= lane_bit(lane);
      return;
    }
    std::memcpy(into.data[lane], data + at, kBytes);
    if (at == recorded[0] && at == recorded[1] && (active >> lane) > 1) return;
    recorded[1] = std::exchange(recorded[0], at);
    detector.read(block, at, kBytes, lane);
  });
  return left;
}

template <int kBytes>
[[gnu::flatten]] Lanes store_shared(const Accessor& by, const Addresses& addresses, Lanes active,
                                    const Transfer& from) {
  Block& block = *by.warp.block;
  u8* const data = block.shared.data.data();
  u8* const states = block.shared.states.data();
  const u64 size = block.shared.data.size();
  const Space space = by.instruction.space;
  RaceDetector detector(by);
  Lanes left = active & from.with_unwritten;
  // Triton lets every lane store the one result of a reduction. The first and the last stand for all.
  if (const Lanes ends = (active & -active) | std::bit_floor(active);
      left == 0 && is_one_store<kBytes>(addresses, active, from) &&
      own_shared_address<kBytes>(space, addresses.of[std::countr_zero(active)]) < size) {
    detector.count_as_writers(active);
    active = ends;
  }
  for_each_lane(active & ~left, [&](int lane) {
    const u64 at = own_shared_address<kBytes>(space, addresses.of[lane]);
    if (at >= size || (states_at<kBytes>(states + at) & kAnyOutside) != 0) {
      left |= lane_bit(lane);
      return;
    }
    detector.write(block, at, kBytes, lane, by.use == Use::write ? from.data[lane] : nullptr);
    std::memcpy(data + at, from.data[lane], kBytes);
    std::memset(states + at, Bytes::kWritten, kBytes);
  });
  ++by.warp.grid->changes;
  return left;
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
  if (may_be_shared(space)) active = kFastLoads[std::countr_zero<u32>(bytes)](by, addresses, active, into);
  into.with_unwritten = 0;
  for_each_lane(active, [&](int lane) {
    const Spot spot = locate(by, lane, space, addresses.of[lane], bytes, bytes);
    std::memcpy(into.data[lane], spot.data, bytes);
    if (!note_read(by, lane, spot, bytes)) return;
    into.with_unwritten |= lane_bit(lane);
    into.unwritten[lane] = 0;
    for (int byte = 0; byte < bytes; ++byte)
      into.unwritten[lane] |= (spot.states()[byte] & Bytes::kUnwritten) << byte;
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
    if (!has_lane(from.with_unwritten, lane)) return;
    for (int byte = 0; byte < bytes; ++byte) {
      if ((from.unwritten[lane] >> byte & 1) != 0) mark_unwritten(by, spot, byte, 1);
    }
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
