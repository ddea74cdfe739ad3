// dynamic_quantize for short groups within a row.
#include "kernels/dynamic/dynamic_quantize_groups.h"

#include <utility>

namespace lb::ops::dynamic_quantize {

template <class G>
__global__ void __launch_bounds__(G::kThreads, G::kResident)
    in_lanes(typename G::Plan plan, typename G::Source source, DynamicQuantizer quantizer) {
  G(source, plan).quantize(quantizer);
}

// Groups so narrow that a piece takes as many whole ones as fit.
struct NarrowGroups {
  explicit NarrowGroups(int group)
      : cols(group), count(kGroupPiece / group), by_cols(group), by_count(count) {
    for (int i = 0; i < kGroupPiece; ++i) {
      const uint32_t own = lesser<uint32_t>(i / group, count - 1);
      elements[i] = {own * uint32_t{sizeof(GroupScale)}, own * cols == static_cast<uint32_t>(i) ? 0 : ~0U};
    }
  }

  struct alignas(8) Element {
    uint32_t offset;   // Of its group's entry among the lane's, in bytes.
    uint32_t follows;  // A mask, of zeros for the first of a group.
  };

  uint32_t cols;
  uint32_t count;
  Divider by_cols;
  Divider by_count;
  Element elements[kGroupPiece];
};

// A lane puts its groups' maxima in shared memory. Its warp deals them out again in their order, so that
// scales are stored side by side, and each is replaced by its scale.
template <class G>
__global__ void __launch_bounds__(G::kThreads, G::kResident)
    in_pieces(typename G::Plan plan, typename G::Source source, DynamicQuantizer quantizer,
              NarrowGroups narrow) {
  using Value = typename G::Value;
  const G groups(source, plan);
  __shared__ GroupScale table[G::kThreads * (kGroupPiece + 1)];
  const uint32_t pitch = narrow.count | 1;  // An odd one spreads lanes over the banks.
  GroupScale* const own = table + threadIdx.x * pitch;
  const auto entry_of = [&](int i) -> GroupScale& {
    return *reinterpret_cast<GroupScale*>(reinterpret_cast<uint8_t*>(own) + narrow.elements[i].offset);
  };

  const auto piece = groups.piece();
  Floats values[kGroupPiece / kChunk];
  unpack_chunks(Value{}, piece.chunk, values);
  if (quantizer.skips_nan()) each_value(values, [](float& value, int) { value = at_least(fabsf(value), 0); });
  float amax = 0;
  each_value(values, [&](float value, int i) {
    entry_of(i).scale = amax = max_magnitude(float_of(bits_of(amax) & narrow.elements[i].follows), value);
  });
  sync_warp();

  const ChunkPlace& place = groups.place();
  const int scale_bytes = quantizer.scaler.scale_bytes();
  const unsigned long long scales =
      address_of<8>(quantizer.scales, {place.row, groups.slot() * narrow.count * scale_bytes});
  const uint32_t count = narrow.by_cols.small_quotient(place.count + narrow.cols - 1);
  GroupScale* const of_warp = own - lane_index() * pitch;
#pragma unroll 1
  for (uint32_t turn = 0; turn < narrow.count; ++turn) {
    const uint32_t index = turn * warp_size() + lane_index();
    const uint32_t lane = narrow.by_count.small_quotient(index);
    const uint32_t group = index - lane * narrow.count;
    GroupScale& entry = of_warp[lane * pitch + group];
    const GroupScale scale = entry = quantizer.scaler.scale(bits_of(entry.scale));
    uint8_t* const row = global_at(shuffle_from(scales, lane));
    if (group < shuffle_from(count, lane)) quantizer.scaler.store_scale(row, group, scale);
  }
  sync_warp();

  GroupScale factors[kGroupPiece];
#pragma unroll
  for (int i = 0; i < kGroupPiece; ++i) factors[i] = entry_of(i);
  store_codes<Value, false, G::kThreads>(quantizer, piece, place, [&](int i) { return factors[i]; });
}

// Rows of whole groups with no gaps are one long row, which fills its pieces whatever the width.
GroupCall with_rows_joined(GroupCall call) {
  const DynamicQuantizer& out = call.quantizer;
  const bool gapless = call.x.pitch == row_bytes(call.cols, storage_bits(call.dtype)) &&
                       8 * out.q.pitch == call.cols * out.code_bits() &&
                       out.scales.pitch == call.cols / call.group * out.scaler.scale_bytes();
  if (call.smooth.data == nullptr && call.cols % call.group == 0 && gapless)
    call.cols *= std::exchange(call.rows, 1);
  return call;
}

lb_status launch_groups(const GroupCall& given, lb_stream stream) {
  const GroupCall call = given.group <= kGroupPiece ? with_rows_joined(given) : given;
  return call.with_source([&]<class Source>(const Source& source) {
    if (call.group < kGroupPiece) {
      using G = Groups<Source, false, kGroupPiece>;
      const NarrowGroups narrow(call.group);
      const auto plan = G::plan_for(call.rows, call.cols, narrow.count * call.group);

      return launch<in_pieces<G>>(plan.shape, stream, plan, source, call.quantizer, narrow);
    }
    return with_groups(source, call.quantizer, call.rows, call.cols, call.group,
                       [&]<class G>(const G::Plan& plan) {
                         return launch<in_lanes<G>>(plan.shape, stream, plan, source, call.quantizer);
                       });
  });
}

}  // namespace lb::ops::dynamic_quantize
