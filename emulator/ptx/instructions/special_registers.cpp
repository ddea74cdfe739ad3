// %tid and its kind.
#include <algorithm>

#include "dispatch.h"
#include "emulator/ptx/decode/builder.h"
#include "emulator/ptx/machine/cluster.h"

namespace lb::ptx {
namespace {

enum class Varies : u8 { by_launch, by_warp, by_lane };

struct Special {
  std::string_view name;
  Varies varies;
  u64 (*read)(const WarpState& warp, int axis_or_lane);
  bool has_axes = false;
  u8 bits = 32;
};

u32 along(const Dim3& shape, int axis) { return axis == 0 ? shape.x : axis == 1 ? shape.y : shape.z; }

// Time passes when it is read, so a loop that waits for it is not stuck.
u64 read_clock(const WarpState& warp, int) {
  ++warp.grid->changes;
  return warp.grid->clock += 1000;
}

u64 workspace_of(const WarpState& warp) {
  return warp.grid->launch.is_cooperative ? reinterpret_cast<u64>(warp.grid->workspace) : 0;
}

#define LB_READ(expression) \
  []([[maybe_unused]] const WarpState& warp, [[maybe_unused]] int at) -> u64 { return expression; }
constexpr Special kSpecials[] = {
    {"%ntid", Varies::by_launch, LB_READ(along(warp.grid->launch.block, at)), true},
    {"%nctaid", Varies::by_launch, LB_READ(along(warp.grid->launch.grid, at)), true},
    {"%ctaid", Varies::by_warp, LB_READ(along(warp.block->index, at)), true},
    {"%nclusterid", Varies::by_launch, LB_READ(along(clusters_of(*warp.grid), at)), true},
    {"%clusterid", Varies::by_warp, LB_READ(along(warp.cluster->index, at)), true},
    {"%cluster_nctaid", Varies::by_launch, LB_READ(along(warp.grid->cluster_shape, at)), true},
    {"%cluster_ctaid", Varies::by_warp,
     LB_READ(along(index_in(warp.grid->cluster_shape, warp.block->rank), at)), true},
    {"%cluster_nctarank", Varies::by_launch, LB_READ(warp.grid->cluster_shape.count())},
    {"%cluster_ctarank", Varies::by_warp, LB_READ(warp.block->rank)},
    {"%is_explicit_cluster", Varies::by_launch,
     LB_READ(warp.grid->launch.cluster.count() + warp.grid->kernel.required_cluster.count() > 0 ? kAllLanes
                                                                                                : 0),
     false, 1},
    {"%warpid", Varies::by_warp, LB_READ(warp.number)},
    {"%nwarpid", Varies::by_launch, LB_READ(64)},
    {"%smid", Varies::by_launch, LB_READ(0)},
    {"%nsmid", Varies::by_launch, LB_READ(kMultiprocessors)},
    {"%dynamic_smem_size", Varies::by_launch, LB_READ(warp.grid->launch.dynamic_shared_bytes)},
    {"%envreg1", Varies::by_launch, LB_READ(workspace_of(warp) >> 32)},
    {"%envreg2", Varies::by_launch, LB_READ(workspace_of(warp))},
    {"%clock", Varies::by_warp, read_clock},
    {"%clock64", Varies::by_warp, read_clock, false, 64},
    {"%globaltimer", Varies::by_warp, read_clock, false, 64},
    {"%laneid", Varies::by_lane, LB_READ(at)},
    {"%lanemask_eq", Varies::by_lane, LB_READ(lane_bit(at))},
    {"%lanemask_lt", Varies::by_lane, LB_READ(lane_bit(at) - 1)},
    {"%lanemask_le", Varies::by_lane, LB_READ(lane_bit(at) * 2 - 1)},
    {"%lanemask_ge", Varies::by_lane, LB_READ(-lane_bit(at))},
    {"%lanemask_gt", Varies::by_lane, LB_READ(-lane_bit(at) * 2)},
};
#undef LB_READ

struct Chosen {
  u8 special;
  u8 axis;
};

template <class T>
void read_special(Warp& warp, const Instruction& instruction, Lanes active) {
  const auto [index, axis] = instruction.mode_as<Chosen>();
  const Special& special = kSpecials[index];
  alignas(32) T values[kLanes];
  if (special.varies == Varies::by_lane) {
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = special.read(state_of(warp), lane);
  } else {
    std::fill_n(values, kLanes, static_cast<T>(special.read(state_of(warp), axis)));
  }
  warp.write(instruction[0], values, active);
}

void read_thread_index(Warp& warp, const Instruction& instruction, Lanes active) {
  warp.write(instruction[0], state_of(warp).thread_index[instruction.mode], active);
}

}  // namespace

std::optional<Operand> read_special_register(Builder& builder, const Term& name) {
  const std::size_t axis =
      name.component.size() == 1 ? std::string_view("xyz").find(name.component) : std::string_view::npos;
  const bool has_axis = axis != std::string_view::npos;
  if (name.kind != Term::Kind::name || name.value != 0 || has_axis == name.component.empty())
    return std::nullopt;
  if (name.name == "%tid" && has_axis) {
    const Operand result = builder.new_register(32);
    builder.add_step(read_thread_index, {as_destination(result)}, Taint::lanewise).instruction.mode = axis;
    return result;
  }
  const Special* special = std::ranges::find(kSpecials, name.name, &Special::name);
  if (special == std::end(kSpecials) || special->has_axes != has_axis) return std::nullopt;
  const Operand result = builder.new_register(special->bits);
  Step& step = builder.add_step(special->bits == 64 ? read_special<u64> : read_special<u32>,
                                {as_destination(result)}, Taint::lanewise);
  step.instruction.mode =
      std::bit_cast<u16>(Chosen{static_cast<u8>(special - kSpecials), static_cast<u8>(axis)});
  step.is_pure = special->varies != Varies::by_warp;
  return result;
}

}  // namespace lb::ptx
