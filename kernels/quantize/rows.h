// Quantizes whole rows, long groups and whole tensors. A group that a team can hold is read once, and waits
// in registers for its scale. Any other is cut into parts, which the same kernel takes twice: first to raise
// the group's maximum in scratch memory, and then to store their codes.
//
// An op's kernel is a line around quantize_long_groups(), with its source (sources.h).
#pragma once

#include "kernels/quantize/groups.h"
#include "kernels/rows/team.h"

#ifndef KNOB
#define KNOB(name, value) (value)
#endif

namespace lb {

// A matrix whose rows are cut into groups. The last of a row may be short.
struct LongGroups {
  static constexpr int kAlwaysHeld = 1 << 14;  // Columns, by any source and without clusters.

  // Each row is a group.
  static LongGroups of_rows(lb_shape matrix) { return {matrix, matrix.cols, 1}; }

  lb_shape matrix;
  int64_t group;  // Columns, within the matrix.
  int64_t across;
  bool one_scale = false;  // For all of them.

  int64_t count() const { return matrix.rows * across; }
  size_t scratch_bytes() const {
    return sizeof(uint32_t) * (one_scale ? 1 : group > kAlwaysHeld ? count() : 0);
  }
};

struct LongGroupPlan {
  enum class Pass { only, clear, maxima, codes };

  LongGroups groups;
  Divider by_across;
  int lead_mask;  // See `lead`.
  TeamPlan team;  // Its rows are the parts.
  Pass pass = Pass::only;
  int64_t parts = 1;  // Of a group.
  int part_cols = 0;
  Divider by_parts{1};
  uint32_t* maxima = nullptr;
  bool admits_next = false;
  Lookahead lookahead;
};

// What a thread holds of a source: 128 bytes of x, which takes more registers if it is widened or has
// company.
template <class Source, bool Whole>
struct LongGroupShare {
  static constexpr int kSteps = Source::kBits == 32 ? 2 : Whole ? 4 : 3;
  static constexpr int kThreads = std::is_same_v<Source, Plain<typename Source::Value>> ? 1024 : 640;
  static_assert(kSteps * kThreads * kGroupPiece > LongGroups::kAlwaysHeld);
};

namespace detail {

// The columns that fall to one team.
struct LongGroupPart {
  LB_DEVICE LongGroupPart(const LongGroupPlan& plan, const Team& team) : slot(team.row()) {
    const LongGroups& groups = plan.groups;
    // The second pass runs backwards, since the cache still holds what the first read last.
    if (plan.pass == LongGroupPlan::Pass::codes) slot = plan.team.rows - 1 - slot;
    cols = static_cast<int>(groups.group);
    row = slot;
    if (plan.parts > 1 || groups.across > 1) {
      const int64_t part = slot;
      slot = plan.by_parts.quotient(part);
      row = plan.by_across.quotient(slot);
      across = slot - row * groups.across;
      const int64_t start = (part - slot * plan.parts) * plan.part_cols;
      left = across * groups.group + start;
      cols = static_cast<int>(greater<int64_t>(
          lesser<int64_t>(lesser(groups.group - start, groups.matrix.cols - left), plan.part_cols), 0));
      is_first = start == 0;
    }
    if (!team.has_row()) cols = 0;
    is_first &= team.has_row() && (!groups.one_scale || slot == 0);
    if (groups.one_scale) slot = 0;
  }

  int64_t slot;  // Of its group's maximum.
  int64_t row;
  int64_t across = 0;
  int64_t left = 0;
  int cols;
  bool is_first = true;  // Of the parts that share its scale.
};

}  // namespace detail

template <bool Whole, class Source>
LB_DEVICE void quantize_long_groups(const LongGroupPlan& plan, const Source& source,
                                    const DynamicQuantizer& quantizer) {
  using Value = typename Source::Value;
  using Pass = LongGroupPlan::Pass;
  constexpr int kSteps = LongGroupShare<Source, Whole>::kSteps;
  constexpr int kChunks = kGroupPiece / kChunk;
  if (plan.admits_next) admit_next_kernel();
  Team team(plan.team);
  if (plan.pass == Pass::clear) {
    if (team.has_row()) plan.maxima[team.row()] = 0;
    return;
  }
  const detail::LongGroupPart part(plan, team);

  // The first piece is short by this many columns, so that the codes of all others are aligned.
  const int code_bits = quantizer.code_bits();
  const auto first_byte =
      static_cast<int>(detail::misalignment(quantizer.q.at<8>(part.row, 0), kVectorBytes)) +
      static_cast<int>(part.left % 32) * code_bits / 8;
  const int lead = Whole ? 0 : first_byte * (code_bits == 4 ? 2 : 1) & plan.lead_mask;
  const auto place_of = [&](int step) {
    const int start = team.piece(step) * kGroupPiece - lead;
    const int col = Whole ? start : greater(start, 0);
    const int count = Whole ? start < part.cols ? kGroupPiece : 0
                            : greater(lesser(part.cols, start + kGroupPiece) - col, 0);
    return ChunkPlace{part.row, part.left + static_cast<uint32_t>(col), count};
  };

  decltype(source.template fetch<kGroupPiece, Whole>({})) fetched[kSteps];
#pragma unroll
  for (int i = 0; i < kSteps; ++i) fetched[i] = source.template fetch<kGroupPiece, Whole>(place_of(i));
  uint32_t amax = plan.pass == Pass::codes && team.has_row() ? plan.maxima[part.slot] : 0;
  Packed<Value::kBits> held[kSteps * kChunks] = {};
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
    if (i >= team.steps() && !(Whole && std::is_same_v<Source, Plain<Value>>)) break;
    const auto piece = source.values(fetched[i]);
#pragma unroll
    for (int j = 0; j < kChunks; ++j) held[i * kChunks + j] = piece.chunk[j];
  }

  if (plan.pass != Pass::codes) {
    amax = largest_magnitude<Value>(held, quantizer.skips_nan());
    plan.lookahead.ask();
    if (plan.pass == Pass::maxima) {
      amax = reduce_block<UnsignedMax>(amax, 0);
      if (threadIdx.x == 0) atomicMax(&plan.maxima[part.slot], amax);
      return;
    }
    amax = team.reduce<UnsignedMax>(amax);
  }
  const GroupScale scale = quantizer.scale(amax, plan.groups.one_scale ? 0 : part.row, part.across,
                                           part.is_first && team.member() == 0);

  // The encoders are long, so the loop stays rolled, and the pieces move up to it.
#pragma unroll 1
  for (int step = 0;;) {
    const ChunkPlace place = place_of(step);
    store_codes<Value, Whole>(quantizer, Piece<Value::kBits, kGroupPiece>{{held[0], held[1]}}, place,
                              [&](int) { return scale; });
    if (!any_lane(team.piece(++step) * kGroupPiece - lead < part.cols)) return;
#pragma unroll
    for (int i = kChunks; i < kSteps * kChunks; ++i) held[i - kChunks] = held[i];
  }
}

template <auto Kernel, bool Whole, class Source>
lb_status launch_long_groups_as(const LongGroups& groups, const Source& source,
                                const DynamicQuantizer& quantizer, void* scratch, lb_stream stream) {
  using Share = LongGroupShare<Source, Whole>;
  // A short row has ragged pieces at every step, so it gains nothing from one more.
  const bool leads =
      !Whole && groups.group >= KNOB("LEAD", 512) &&
      !(quantizer.q.start_on(kVectorBytes) && (groups.across == 1 || groups.group % kGroupPiece == 0));
  LongGroupPlan plan{groups, Divider(greater<int64_t>(groups.across, 1)), leads ? kGroupPiece - 1 : 0};
  const auto least_lanes = static_cast<int>(lesser<int64_t>(ceil_div(groups.group, kGroupPiece), 2));
  const TeamLimits limits{kGroupPiece, Share::kSteps, Share::kThreads, KNOB("GOOD", 256),
                          greater(least_lanes, 1)};
  const auto start = [&](const TeamPlan& team) {
    plan.team = team;
    plan.admits_next = KNOB("ADMIT", 1) && admits_next_kernel(team.shape());
    if (KNOB("AHEAD", 0) && plan.pass == LongGroupPlan::Pass::only)
      plan.lookahead = Lookahead(source.x, groups.matrix.rows, source.x.pitch, team.shape().blocks,
                                 KNOB("AHEAD", 0) << 20);
    return launch<Kernel>(team.shape(), stream, plan, source, quantizer);
  };
  if (!groups.one_scale && groups.group <= KNOB("MOST", 1 << 20)) {
    plan.part_cols = static_cast<int>(groups.group);
    if (const auto status =
            with_team<Kernel>(groups.count(), groups.group + plan.lead_mask, limits, stream, start))
      return *status;
  }

  // A group's parts are about equal. Short ones share a block, which they may only under one scale.
  const int most_pieces = KNOB("PART", 128) * Share::kSteps - (leads ? 1 : 0);
  const int64_t pieces = ceil_div(groups.group, kGroupPiece);
  plan.parts = ceil_div(pieces, most_pieces);
  plan.part_cols = static_cast<int>(ceil_div(pieces, plan.parts)) * kGroupPiece;
  plan.by_parts = Divider(plan.parts);
  plan.maxima = static_cast<uint32_t*>(scratch);
  const TeamPlan team = *plan_team(groups.count() * plan.parts, plan.part_cols + plan.lead_mask, limits, 1);
  if (!fits_a_grid(team.shape())) return LB_INVALID_ARGUMENT;
  plan.pass = LongGroupPlan::Pass::clear;
  lb_status status = start(*plan_team(groups.one_scale ? 1 : groups.count(), 1, {1, 1, Share::kThreads}, 1));
  for (const auto pass : {LongGroupPlan::Pass::maxima, LongGroupPlan::Pass::codes}) {
    plan.pass = pass;
    if (status == LB_OK) status = start(team);
  }
  return status;
}

// The kernels take the arguments of quantize_long_groups(). `scratch` has groups.scratch_bytes().
template <auto WholeKernel, auto Kernel, class Source>
lb_status launch_long_groups(const LongGroups& groups, const Source& source,
                             const DynamicQuantizer& quantizer, void* scratch, lb_stream stream) {
  const int64_t cols = groups.matrix.cols;
  if (KNOB("WHOLE", 1) && groups.group % kGroupPiece == 0 && source.is_whole(cols, kGroupPiece) &&
      is_whole(quantizer.q, quantizer.code_bits(), cols, kGroupPiece))
    return launch_long_groups_as<WholeKernel, true>(groups, source, quantizer, scratch, stream);
  return launch_long_groups_as<Kernel, false>(groups, source, quantizer, scratch, stream);
}

}  // namespace lb
