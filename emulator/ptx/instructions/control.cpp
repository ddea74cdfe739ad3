// Branches, barriers and traps.
#include "emulator/ptx/decode/builder.h"
#include "semantics.h"

namespace lb::ptx {
namespace {

enum class Arrival : u8 { wait, go_on, vote };

// Operands: the barrier's number, the number of threads or 0, and for a vote the predicate.
void arrive(Warp& any_warp, const Instruction& instruction, Lanes active) {
  WarpState& warp = state_of(any_warp);
  const auto arrival = instruction.mode_as<Arrival>();
  const u32 number = uniform(warp, instruction[0], active);
  const u32 threads = uniform(warp, instruction[1], active);
  if (number >= kNamedBarriers || threads % kLanes != 0) {
    warp.fail(Fault::barrier_misuse, instruction, std::countr_zero(active), "misused barrier",
              number >= kNamedBarriers
                  ? "names barrier " + std::to_string(number) + ", and there are only 16"
                  : "expects " + std::to_string(threads) + " threads, which is no multiple of 32");
  }
  if (arrival == Arrival::vote) {
    if ((warp.unwritten(instruction[2]) & active) != 0)
      report_unwritten(warp, instruction, "a barrier's vote");
    warp.block->barriers[number].votes += std::popcount(warp.predicate(instruction[2]) & active);
    warp.block->barriers[number].voters += std::popcount(active);
  }
  arrive_at_barrier(warp, instruction, number, threads, arrival != Arrival::go_on);
}

enum class Tally : u8 { count, all, any };

void read_tally(Warp& any_warp, const Instruction& instruction, Lanes active) {
  WarpState& warp = state_of(any_warp);
  const auto tally = instruction.mode_as<Tally>();
  if (tally == Tally::count)
    return for_each_lane(active, [&](int lane) { set_lane(warp, instruction[0], lane, warp.barrier_votes); });
  const bool holds = tally == Tally::all ? warp.barrier_votes == warp.barrier_voters : warp.barrier_votes > 0;
  warp.write_predicate(instruction[0], holds ? kAllLanes : 0, active);
}

// bar.red is an arrival with a vote, and then a reading of the tally.
Handler decode_barrier_reduction(Decoder& decoder, bool is_aligned) {
  const auto tally = static_cast<Tally>(decoder.need_one_of({"popc", "and", "or"}));
  Statement vote{
      .name = is_aligned ? "bar" : "barrier", .modifiers = {"with vote"}, .guard = decoder.guard()};
  for (int i = 1; i < decoder.operand_count(); ++i) vote.terms.push_back(decoder.term(i));
  decoder.builder().add_statement(vote);
  decoder.destination(0, decoder.need_type({tally == Tally::count ? Type::u32 : Type::pred}));
  decoder.set_mode(tally);
  return read_tally;
}

Handler decode_cluster_barrier(Decoder& decoder) {
  if (decoder.need_one_of({"arrive", "wait"}) == 0) {
    decoder.take_one_of({"release", "relaxed"});
    return [](Warp& warp, const Instruction& instruction, Lanes) {
      arrive_at_cluster_barrier(state_of(warp), instruction);
    };
  }
  decoder.take("acquire");
  return [](Warp& warp, const Instruction& instruction, Lanes) {
    wait_at_cluster_barrier(state_of(warp), instruction);
  };
}

Handler decode_barrier(Decoder& decoder) {
  const bool is_aligned = decoder.mnemonic() == "bar" || decoder.take("aligned");
  const bool is_for_cluster = decoder.take("cluster");
  if (!is_for_cluster) decoder.take("cta");
  if (!is_for_cluster && decoder.take("red")) return decode_barrier_reduction(decoder, is_aligned);
  decoder.set_meeting(is_aligned ? Meeting::alive_and_aligned : Meeting::alive);
  decoder.set_taint(Taint::own);
  if (is_for_cluster) return decode_cluster_barrier(decoder);
  const auto arrival = decoder.take("with vote")
                           ? Arrival::vote
                           : static_cast<Arrival>(decoder.need_one_of({"sync", "arrive"}));
  decoder.set_mode(arrival);
  decoder.source(0, Type::u32);
  const bool has_count =
      arrival == Arrival::go_on || decoder.operand_count() > (arrival == Arrival::vote ? 2 : 1);
  has_count ? decoder.source(1, Type::u32) : decoder.append_constant(0, Type::u32);
  if (arrival == Arrival::vote) decoder.source(has_count ? 2 : 1, Type::pred);
  return arrive;
}

Handler decode_jump(Decoder& decoder) {
  const std::string_view name = decoder.mnemonic();
  if (name != "exit") decoder.take("uni");
  Builder& builder = decoder.builder();
  const std::optional<u32> target = name == "bra"   ? builder.label_named(decoder.term(0))
                                    : name == "ret" ? builder.return_label()
                                                    : std::nullopt;
  decoder.set_flow(target ? Flow::branch : Flow::exit);
  decoder.set_mode(u64{target.value_or(0)});
  return do_nothing;
}

}  // namespace

Handler decode_control(Decoder& decoder) {
  const std::string_view name = decoder.mnemonic();
  if (name == "bra" || name == "ret" || name == "exit") return decode_jump(decoder);
  if (name == "bar" || name == "barrier") return decode_barrier(decoder);
  if (name == "call") return decode_runtime_call(decoder);
  if (name == "trap" || name == "brkpt") {
    return [](Warp& warp, const Instruction& instruction, Lanes active) {
      warp.fail(Fault::trap, instruction, std::countr_zero(active), "trap", "stops the kernel");
    };
  }
  if (name == "nanosleep") {
    decoder.source(0, decoder.need_type({Type::u32}));
    return [](Warp& warp, const Instruction&, Lanes) { state_of(warp).has_polled = true; };
  }
  if (name == "pmevent") return decoder.take("mask"), decoder.constant(0), do_nothing;  // For a profiler.
  if (name == "setmaxnreg") {
    for (const Decoder::Names names : {Decoder::Names{"inc", "dec"}, {"sync"}, {"aligned"}, {"u32"}})
      decoder.need_one_of(names);
    decoder.constant(0);
    return do_nothing;
  }
  return nullptr;
}

}  // namespace lb::ptx
