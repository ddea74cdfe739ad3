// Quantizes whole rows, long groups and whole tensors. A group that a team can hold is read once, and waits
// in registers for its scale. Any other is cut into parts, which the same kernel takes twice: first to raise
// the group's maximum in scratch memory, and then to store their codes.
//
// An op's kernel is a line around quantize_long_groups(), with its source (sources.h).
#pragma once

#include "kernels/quantize/groups.h"
#include "kernels/quantize/share.h"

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

// A kernel's launch bounds, which leave a thread 56, 64 or 96 registers. Eight more would cost 5 points.
template <class Source, bool Whole>
struct LongGroupShare {
  static constexpr int kBlocks = Whole && Source::kLoadedBits == 16 ? 2 : 1;
  static constexpr int kThreads = kBlocks == 2 ? 576 : Source::kLoadedBits <= (Whole ? 32 : 16) ? 1024 : 640;
  static_assert(kThreads * 2 * kGroupPiece > LongGroups::kAlwaysHeld);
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
  Share<Value, Whole, kGroupPiece> share(team, {part.row, part.left, part.cols, lead});
  uint32_t amax = plan.pass == Pass::codes && team.has_row() ? plan.maxima[part.slot] : 0;
  const auto first = source.template fetch<kGroupPiece, Whole>(share.places[0]);
  const auto second = source.template fetch<kGroupPiece, Whole>(share.places[1]);
  share.pieces[0] = source.values(first);
  share.pieces[1] = source.values(second);

  if (plan.pass != Pass::codes) {
    amax = share.amax(quantizer.skips_nan());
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
  share.encode(quantizer, {scale, scale});
}

template <auto Kernel, bool Whole, class Source>
lb_status launch_long_groups_as(const LongGroups& groups, const Source& source,
                                const DynamicQuantizer& quantizer, void* scratch, lb_stream stream) {
  constexpr int kThreads = LongGroupShare<Source, Whole>::kThreads;
  // Aligning the codes gains 10 points on long rows of odd widths, and nothing if one warp has both ends.
  const bool leads =
      !Whole && groups.group >= kMinWarpSize * 2 * kGroupPiece &&
      !(quantizer.q.start_on(kVectorBytes) && (groups.across == 1 || groups.group % kGroupPiece == 0));
  LongGroupPlan plan{groups, Divider(greater<int64_t>(groups.across, 1)), leads ? kGroupPiece - 1 : 0};
  const TeamLimits limits = share_limits(groups.group + plan.lead_mask, kGroupPiece, kThreads);
  const auto start = [&](const TeamPlan& team) {
    plan.team = team;
    plan.admits_next = admits_next_kernel(team.shape());
    if (plan.pass == LongGroupPlan::Pass::only)
      plan.lookahead = source.lookahead(groups.matrix.rows, groups.matrix.cols, team.shape().blocks);
    return launch<Kernel>(team.shape(), stream, plan, source, quantizer);
  };
  if (!groups.one_scale) {
    plan.part_cols = static_cast<int>(lesser<int64_t>(groups.group, INT32_MAX));
    if (const auto status =
            with_team<Kernel>(groups.count(), groups.group + plan.lead_mask, limits, stream, start))
      return *status;
  }

  // A group's parts are about equal. Short ones share a block, which they may only under one scale.
  const int most_pieces = Tuning::kRowPartThreads * 2 - (leads ? 1 : 0);
  const int64_t pieces = ceil_div(groups.group, kGroupPiece);
  plan.parts = ceil_div(pieces, most_pieces);
  plan.part_cols = static_cast<int>(ceil_div(pieces, plan.parts)) * kGroupPiece;
  plan.by_parts = Divider(plan.parts);
  plan.maxima = static_cast<uint32_t*>(scratch);
  const TeamPlan team = *plan_team(groups.count() * plan.parts, plan.part_cols + plan.lead_mask, limits, 1);
  if (!fits_a_grid(team.shape())) return LB_INVALID_ARGUMENT;
  plan.pass = LongGroupPlan::Pass::clear;
  lb_status status = start(*plan_team(groups.one_scale ? 1 : groups.count(), 1, {1, 1, kThreads}, 1));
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
  if (groups.group % kGroupPiece == 0 && source.is_whole(cols, kGroupPiece) &&
      is_whole(quantizer.q, quantizer.code_bits(), cols, kGroupPiece))
    return launch_long_groups_as<WholeKernel, true>(groups, source, quantizer, scratch, stream);
  return launch_long_groups_as<Kernel, false>(groups, source, quantizer, scratch, stream);
}

}  // namespace lb
