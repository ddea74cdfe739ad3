// What the lanes of a warp do together. The last operand of each is its mask of lanes.
#include <algorithm>

#include "emulator/checks/schedule.h"
#include "semantics.h"

namespace lb::ptx {
namespace {

const u32* lane_masks(const Warp& warp, const Instruction& instruction) {
  return warp.lanes(instruction[instruction.operand_count - 1]);
}

// Calls `each` with the active lanes of each distinct mask.
template <class F>
void for_each_group(const Warp& warp, const Instruction& instruction, Lanes active, F each) {
  while (active != 0) {
    const Lanes group = active & lane_masks(warp, instruction)[std::countr_zero(active)];
    each(group);
    active &= ~group;
  }
}

void broadcast(const Warp& warp, const Operand& destination, u32 value, Lanes lanes) {
  alignas(32) u32 values[kLanes];
  std::fill_n(values, kLanes, value);
  warp.write(destination, values, lanes);
}

// A value from an absent lane is no fault until it is used: reductions over part of a warp discard it.
void shuffle_shadows(WarpState& warp, const Instruction& instruction, Lanes active, const u32* sources,
                     Lanes undefined) {
  begin_taint(warp);
  const Lanes misled = warp.unwritten(instruction[3]) | warp.unwritten(instruction[4]);
  alignas(32) u32 bits[kLanes];
  const u32* shadows = warp.lanes(shadow_of(warp, instruction[2]));
  for (int lane = 0; lane < kLanes; ++lane)
    bits[lane] = has_lane(undefined | misled, lane) ? ~u32{0} : shadows[sources[lane]];
  const Lanes carried = (warp.unwritten(instruction[2]) & active) != 0 ? active : 0;
  if (carried == 0 && undefined != 0) {
    const int lane = std::countr_zero(undefined);
    warp.latest_blame = {Space::generic,
                         Use::read,
                         static_cast<u16>(warp.number * kLanes + lane),
                         warp.grid->program.number_of(instruction),
                         sources[lane],
                         !has_lane(warp.alive, sources[lane])};
  }
  warp.set_unwritten(instruction[0], undefined | misled | carried, active);
  warp.write(shadow_of(warp, instruction[0]), bits, active);
  warp.set_unwritten(instruction[1], misled, active);
}

void gather_lanes(u32* results, const u32* values, const u32* sources) {
#ifdef __AVX2__
  typedef int Eight __attribute__((vector_size(32)));
  const auto* from = reinterpret_cast<const Eight*>(values);
  for (int i = 0; i < kLanes / 8; ++i) {
    const Eight at = reinterpret_cast<const Eight*>(sources)[i];
    const auto of = [&](int quarter) { return __builtin_ia32_permvarsi256(from[quarter], at); };
    const Eight low = at << 28 < 0 ? of(1) : of(0);
    const Eight high = at << 28 < 0 ? of(3) : of(2);
    reinterpret_cast<Eight*>(results)[i] = at << 27 < 0 ? high : low;
  }
#else
  for (int lane = 0; lane < kLanes; ++lane) results[lane] = values[sources[lane]];
#endif
}

enum class Shuffle : u8 { up, down, butterfly, index };

// Operands: the result, whether its source was in range, the value, the lane or distance, the bounds, the
// mask.
template <Shuffle kKind>
void shuffle(Warp& warp, const Instruction& instruction, Lanes active) {
  const u32* values = warp.lanes(instruction[2]);
  const u32* distances = warp.lanes(instruction[3]);
  const u32* bounds = warp.lanes(instruction[4]);
  const u32* masks = warp.lanes(instruction[5]);
  alignas(32) u32 sources[kLanes];
  alignas(32) u32 is_in_range[kLanes];
  alignas(32) u32 is_present[kLanes];
  for (s32 lane = 0; lane < kLanes; ++lane) {
    const s32 distance = distances[lane] & 31;
    const s32 segment = bounds[lane] >> 8 & 31;
    const s32 limit = (lane & segment) | (bounds[lane] & 31 & ~segment);
    const s32 source = kKind == Shuffle::up          ? lane - distance
                       : kKind == Shuffle::down      ? lane + distance
                       : kKind == Shuffle::butterfly ? lane ^ distance
                                                     : (lane & segment) | (distance & ~segment);
    const bool fits = kKind == Shuffle::up ? source >= limit : source <= limit;
    sources[lane] = fits ? source : lane;
    is_in_range[lane] = fits ? ~u32{0} : 0;
    is_present[lane] = (masks[lane] & active) << (31 - sources[lane]);
  }
  alignas(32) u32 results[kLanes];
  gather_lanes(results, values, sources);
  if (const Lanes undefined = active & ~sign_bits(is_present); undefined != 0 || warp.tainted) {
    shuffle_shadows(state_of(warp), instruction, active, sources, undefined);
    const u32 junk = emu::junk_byte(state_of(warp).grid->launch.schedule) * 0x01010101U;
    for_each_lane(undefined, [&](int lane) { results[lane] = junk; });
  }
  warp.write(instruction[0], results, active);
  warp.write_predicate(instruction[1], sign_bits(is_in_range), active);
}

Handler decode_shuffle(Decoder& decoder) {
  constexpr Handler kShuffles[] = {shuffle<Shuffle::up>, shuffle<Shuffle::down>, shuffle<Shuffle::butterfly>,
                                   shuffle<Shuffle::index>};
  const Type type = decoder.need_type({Type::b32});
  decoder.destination_pair(0, type);
  for (int i = 1; i <= 3; ++i) decoder.source(i, type);
  decoder.set_taint(Taint::own);
  return kShuffles[decoder.need_one_of({"up", "down", "bfly", "idx"})];
}

Handler decode_vote(Decoder& decoder) {
  enum Vote : u8 { all, any, same, ballot };
  const auto vote = static_cast<Vote>(decoder.need_one_of({"all", "any", "uni", "ballot"}));
  decoder.operands(decoder.need_type({vote == ballot ? Type::b32 : Type::pred}), {Type::pred});
  decoder.set_mode(vote);
  return [](Warp& warp, const Instruction& instruction, Lanes active) {
    const auto kind = instruction.mode_as<Vote>();
    for_each_group(warp, instruction, active, [&](Lanes group) {
      const Lanes ayes = warp.predicate(instruction[1]) & group;
      if (kind == ballot) return broadcast(warp, instruction[0], ayes, group);
      const bool holds = kind == any ? ayes != 0 : ayes == group || (kind == same && ayes == 0);
      warp.write_predicate(instruction[0], holds ? kAllLanes : 0, group);
    });
  };
}

Lanes lanes_equal_to(const Warp& warp, const Operand& operand, int lane, Lanes group) {
  Lanes equal = 0;
  for_each_lane(group, [&](int other) {
    if (value_in_lane(warp, operand, other) == value_in_lane(warp, operand, lane)) equal |= lane_bit(other);
  });
  return equal;
}

Handler decode_match(Decoder& decoder) {
  const bool needs_all = decoder.need_one_of({"any", "all"}) == 1;
  needs_all ? decoder.destination_pair(0, Type::b32) : decoder.destination(0, Type::b32);
  decoder.source(1, decoder.need_type({Type::b32, Type::b64}));
  if (needs_all) {
    return [](Warp& warp, const Instruction& instruction, Lanes active) {
      for_each_group(warp, instruction, active, [&](Lanes group) {
        const bool agree = lanes_equal_to(warp, instruction[2], std::countr_zero(group), group) == group;
        broadcast(warp, instruction[0], agree ? group : 0, group);
        warp.write_predicate(instruction[1], agree ? kAllLanes : 0, group);
      });
    };
  }
  return [](Warp& warp, const Instruction& instruction, Lanes active) {
    for_each_group(warp, instruction, active, [&](Lanes left) {
      while (left != 0) {
        const Lanes equal = lanes_equal_to(warp, instruction[1], std::countr_zero(left), left);
        broadcast(warp, instruction[0], equal, equal);
        left &= ~equal;
      }
    });
  };
}

Handler decode_reduction(Decoder& decoder) {
  const Decoder::Names names = {"add", "min", "max", "and", "or", "xor"};
  const std::string_view name = names.begin()[decoder.need_one_of(names)];
  const Type type = decoder.need_type({Type::u32, Type::s32, Type::b32});
  decoder.operands(type, {type});
  decoder.set_mode(atomic_operation(decoder, name, type).combine);
  return [](Warp& warp, const Instruction& instruction, Lanes active) {
    const auto combine = instruction.mode_as<Combine>();
    const u32* values = warp.lanes(instruction[1]);
    for_each_group(warp, instruction, active, [&](Lanes group) {
      u32 result = values[std::countr_zero(group)];
      for_each_lane(group & (group - 1), [&](int lane) { result = combine(result, values[lane], false); });
      broadcast(warp, instruction[0], result, group);
    });
  };
}

Handler decode_election(Decoder& decoder) {
  decoder.destination_pair(0, Type::b32);
  return [](Warp& warp, const Instruction& instruction, Lanes active) {
    for_each_group(warp, instruction, active, [&](Lanes group) {
      broadcast(warp, instruction[0], std::countr_zero(group), group);
      warp.write_predicate(instruction[1], group & -group, group);
    });
  };
}

}  // namespace

Handler decode_collective(Decoder& decoder) {
  const std::string_view name = decoder.mnemonic();
  if (name == "activemask") {
    decoder.destination(0, decoder.need_type({Type::b32}));
    return [](Warp& warp, const Instruction& instruction, Lanes active) {
      broadcast(warp, instruction[0], active, active);
    };
  }
  const auto decode = name == "shfl"    ? decode_shuffle
                      : name == "vote"  ? decode_vote
                      : name == "match" ? decode_match
                      : name == "redux" ? decode_reduction
                      : name == "elect" ? decode_election
                                        : nullptr;
  if (decode == nullptr && !(name == "bar" && decoder.take("warp"))) return nullptr;
  decoder.need_one_of({"sync"});
  decoder.set_meeting(Meeting::mask);
  decoder.set_taint(Taint::across_lanes);
  const Handler handler = decode == nullptr ? do_nothing : decode(decoder);
  decoder.source(decode == nullptr ? 0 : name == "shfl" ? 4 : name == "elect" ? 1 : 2, Type::b32);
  return handler;
}

}  // namespace lb::ptx
