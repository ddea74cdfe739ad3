#include "mbarriers.h"

#include <algorithm>
#include <utility>

namespace lb::ptx {
namespace {

constexpr u32 kMostArrivals = (1 << 20) - 1;
constexpr u64 kMbarrierTag = 0x6D62'6172'0000'0000;

[[noreturn]] void fail_mbarrier(Warp& warp, const Instruction& instruction, int lane,
                                const std::string& what) {
  warp.fail(Fault::barrier_misuse, instruction, lane, "misused mbarrier", what);
}

Spot locate_mbarrier(const Accessor& by, int lane, Space space, u64 address) {
  const Spot spot = locate(by, lane, space, address, sizeof(u64), sizeof(u64));
  if (spot.block == nullptr) fail_mbarrier(by.warp, by.instruction, lane, "uses one outside shared memory");
  return spot;
}

void complete_phase_if_full(WarpState& warp, Mbarrier& mbarrier) {
  ++warp.grid->changes;
  if (mbarrier.pending != 0 || mbarrier.pending_bytes != 0) return;
  ++mbarrier.phase;
  mbarrier.pending = mbarrier.expected;
  mbarrier.released = mbarrier.gathering;
}

void learn_of_agent(WarpState& warp, Mbarrier& mbarrier, u16 agent) {
  mbarrier.gathering.resize(warp.cluster->agents.count);
  mbarrier.gathering[agent] = ++warp.cluster->now;
}

// Calls `each` with a lane and its mbarrier, whose address is operand `index`.
template <class F>
void for_each_mbarrier(Warp& warp, const Instruction& instruction, Lanes active, int index, F each) {
  const Addresses addresses = addresses_of(warp, instruction, index, active);
  Mbarrier* mbarrier = nullptr;
  u64 address = 0;
  for_each_lane(active, [&](int lane) {
    const bool is_new = mbarrier == nullptr || addresses.of[lane] != address;
    if (is_new)
      mbarrier = &find_mbarrier(warp, instruction, lane, instruction.space, address = addresses.of[lane]);
    each(lane, *mbarrier, is_new);
  });
}

void count_arrivals(Warp& warp, const Instruction& instruction, int lane, Mbarrier& mbarrier, s64 count) {
  if (count > mbarrier.pending) {
    fail_mbarrier(warp, instruction, lane,
                  "arrives at one whose phase expects only " + std::to_string(mbarrier.expected) +
                      " arrivals, and has had them");
  }
  mbarrier.pending -= count;
  complete_phase_if_full(state_of(warp), mbarrier);
}

// Operands: the address, and the count.
void initialize(Warp& warp, const Instruction& instruction, Lanes active) {
  const Accessor by(warp, instruction, Use::write);
  const Addresses addresses = addresses_of(warp, instruction, 0, active);
  for_each_lane(active, [&](int lane) {
    const u32 count = warp.lanes(instruction[1])[lane];
    if (count == 0 || count > kMostArrivals)
      fail_mbarrier(warp, instruction, lane, "gives one the count " + std::to_string(count));
    const Spot spot = locate_mbarrier(by, lane, instruction.space, addresses.of[lane]);
    std::vector<Mbarrier>& all = spot.block->mbarriers;
    const std::size_t index = std::ranges::find(all, spot.address, &Mbarrier::address) - all.begin();
    if (index == all.size()) all.emplace_back();
    Cluster& cluster = *by.warp.cluster;
    all[index] = {static_cast<u32>(spot.address),
                  static_cast<u16>(cluster.agents.first_mbarrier + cluster.mbarriers++ % Agents::kMbarriers),
                  count, count};
    const u64 handle = kMbarrierTag + index;
    write(by, lane, spot, reinterpret_cast<const u8*>(&handle), sizeof handle);
    ++by.warp.grid->changes;
  });
}

void invalidate(Warp& warp, const Instruction& instruction, Lanes active) {
  const Accessor by(warp, instruction, Use::atomic_store);
  const Addresses addresses = addresses_of(warp, instruction, 0, active);
  for_each_lane(active, [&](int lane) {
    std::memset(locate_mbarrier(by, lane, instruction.space, addresses.of[lane]).data, 0, sizeof(u64));
  });
}

struct ArrivalForm {
  bool expects_bytes;
  bool drops;
};

// Operands: the state, the address, and the number of arrivals or of bytes.
void arrive_at_mbarrier(Warp& warp, const Instruction& instruction, Lanes active) {
  const auto form = instruction.mode_as<ArrivalForm>();
  for_each_mbarrier(warp, instruction, active, 1, [&](int lane, Mbarrier& mbarrier, bool is_new) {
    const u32 number = warp.lanes(instruction[2])[lane];
    const u32 count = form.expects_bytes ? 1 : number;
    if (is_new) release(state_of(warp), mbarrier.gathering);
    if (form.expects_bytes) mbarrier.pending_bytes += number;
    if (form.drops) mbarrier.expected -= count;
    set_lane(warp, instruction[0], lane, mbarrier.phase);
    count_arrivals(warp, instruction, lane, mbarrier, count);
  });
  warp.set_unwritten(instruction[0], 0, active);
}

// Operands: the address, and the bytes. The mode is their sign.
void count_bytes(Warp& warp, const Instruction& instruction, Lanes active) {
  for_each_mbarrier(warp, instruction, active, 0, [&](int lane, Mbarrier& mbarrier, bool) {
    mbarrier.pending_bytes += instruction.mode_as<s64>() * warp.lanes(instruction[1])[lane];
    complete_phase_if_full(state_of(warp), mbarrier);
  });
}

// Operands: the result, the address, and a phase's parity or the state that an arrival gave.
void test_phase(Warp& any_warp, const Instruction& instruction, Lanes active) {
  WarpState& warp = state_of(any_warp);
  Lanes complete = 0;
  const Mbarrier* acquired = nullptr;
  for_each_mbarrier(warp, instruction, active, 1, [&](int lane, const Mbarrier& mbarrier, bool) {
    const u64 awaited = value_in_lane(warp, instruction[2], lane);
    if (instruction[2].bits == 64 ? awaited == mbarrier.phase : (awaited ^ mbarrier.phase) % 2 == 0) return;
    complete |= lane_bit(lane);
    if (std::exchange(acquired, &mbarrier) != &mbarrier) acquire(warp, mbarrier.released);
  });
  warp.has_polled |= complete != active;
  warp.write_predicate(instruction[0], complete, active);
  warp.set_unwritten(instruction[0], 0, active);
}

}  // namespace

Mbarrier& find_mbarrier(Warp& warp, const Instruction& instruction, int lane, Space space, u64 address) {
  const Accessor by(warp, instruction, Use::atomic_read);
  const Spot spot = locate_mbarrier(by, lane, space, address);
  note_read(by, lane, spot, sizeof(u64));
  u64 handle = 0;
  std::memcpy(&handle, spot.data, sizeof handle);
  std::vector<Mbarrier>& all = spot.block->mbarriers;
  if (handle - kMbarrierTag >= all.size() || all[handle - kMbarrierTag].address != spot.address) {
    fail_mbarrier(
        warp, instruction, lane,
        "uses " + describe_byte(by.warp, Space::shared, spot.address) + " as one, which is not initialized");
  }
  return all[handle - kMbarrierTag];
}

void complete_bytes(WarpState& warp, Mbarrier& mbarrier, u64 bytes) {
  learn_of_agent(warp, mbarrier, mbarrier.agent);
  mbarrier.pending_bytes -= bytes;
  complete_phase_if_full(warp, mbarrier);
}

Handler decode_copy_arrival(Decoder& decoder) {
  decoder.need_one_of({"arrive"});
  decoder.set_mode(u64{decoder.take("noinc")});  // Otherwise it first adds the arrival that it makes.
  decoder.take_space();
  decoder.need_type({Type::b64});
  decoder.address(0);
  return [](Warp& warp, const Instruction& instruction, Lanes active) {
    for_each_mbarrier(warp, instruction, active, 0, [&](int lane, Mbarrier& mbarrier, bool) {
      learn_of_agent(state_of(warp), mbarrier, agent_of(state_of(warp), Queue::copies));
      count_arrivals(warp, instruction, lane, mbarrier, instruction.mode);
    });
  };
}

Handler decode_mbarrier(Decoder& decoder) {
  enum Operation : u8 { init, inval, arrive, arrive_drop, expect_tx, complete_tx, test_wait, try_wait };
  const auto operation = static_cast<Operation>(decoder.need_one_of(
      {"init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx", "test_wait", "try_wait"}));
  take_semantics(decoder, Semantics::relaxed);
  decoder.take_space();
  decoder.need_type({Type::b64});
  if (operation == arrive || operation == arrive_drop) {
    decoder.set_mode(ArrivalForm{decoder.take("expect_tx"), operation == arrive_drop});
    decoder.take("noComplete");
    decoder.destination(0, Type::b64);
    decoder.address(1);
    decoder.operand_count() > 2 ? decoder.source(2, Type::u32) : decoder.append_constant(1, Type::u32);
    return arrive_at_mbarrier;
  }
  if (operation == test_wait || operation == try_wait) {
    decoder.destination(0, Type::pred);
    decoder.address(1);
    decoder.source(2, decoder.take("parity") ? Type::u32 : Type::b64);
    if (operation == try_wait && decoder.operand_count() > 3) decoder.term(3);  // How long to try.
    return test_phase;
  }
  decoder.address(0);
  if (operation == inval) return invalidate;
  decoder.source(1, Type::u32);
  decoder.set_mode(s64{operation == expect_tx ? 1 : -1});
  return operation == init ? initialize : count_bytes;
}

}  // namespace lb::ptx
