// The last step of every quantizing kernel. A quantizer holds its recipe and its outputs, and has:
//
//   q, code_bits()       where the codes go, and their width
//   skips_nan()          whether a group's maximum ignores NaN
//   scale(amax, down, across, stores)
//                        turns the f32 bits of a group's largest magnitude into the Factor that its values
//                        need. One of the group's threads `stores` its scale.
//   encode(values, factor_of, store)
//                        spends Floats[N], where element i is under factor_of(i), and calls store(codes) with
//                        a Packed<Bits>[N] of its width
//   zero_padding()       every thread of one grid calls it once
#pragma once

#include "kernels/common/formats.h"
#include "kernels/common/mx_scales.h"
#include "lastbit/device/dynamic_scale.h"
#include "lastbit/device/fp4_products.h"
#include "lastbit/kernels/fused.h"

namespace lb {

template <class Codec, int Chunks, class Store>
LB_DEVICE void store_as(const Codec& codec, const Floats (&values)[Chunks], const Store& store) {
  Packed<Codec::kBits> codes[Chunks];
  pack_chunks(codec, values, codes);
  store(codes);
}

// `may_clip` says that a value may be NaN, or 7 and more.
template <int Chunks, class Store>
LB_DEVICE void store_as_fp4(Floats (&values)[Chunks], bool may_clip, const Store& store) {
  if (may_clip) each_value(values, [](float& value, int) { value = saturate_for_fp4(value); });
  store_as(Fp4UnderSeven{}, values, store);
}

struct DynamicQuantizer {
  using Factor = GroupScale;
  OutputRows q;
  OutputRows scales;
  DynamicScaler scaler;

  LB_HOST_DEVICE int code_bits() const { return scaler.code_bits(); }
  LB_DEVICE bool skips_nan() const { return scaler.skips_nan(); }
  LB_DEVICE void zero_padding() const {}

  LB_DEVICE Factor scale(uint32_t amax, int64_t down, int64_t across, bool stores) const {
    const GroupScale group = scaler.scale(amax);
    if (stores) scaler.store_scale(scales.at<8>(down, 0), across, group);
    return group;
  }

  template <int Chunks, class FactorOf, class Store>
  LB_DEVICE void encode(Floats (&values)[Chunks], const FactorOf& factor_of, const Store& store) const {
    scaler.apply(values, factor_of);
    if (code_bits() == 4) return store_as_fp4(values, skips_nan(), store);
    Packed<8> codes[Chunks];
    scaler.to_bytes(values, codes);
    store(codes);
  }
};

// Scales of one byte, in one of MX's layouts.
struct ByteScales {
  OutputRows bytes;
  ScaleMap map;
  bool plain_rows = !map.swizzled() && map.along_rows();
  bool has_padding = map.padding() > 0;

  LB_DEVICE uint8_t* at(int64_t lane, int64_t block) const {
    return plain_rows ? bytes.at<8>(lane, block) : map.at(bytes, lane, block);
  }
  LB_DEVICE void store(int64_t lane, int64_t block, uint32_t scale) const {
    *at(lane, block) = static_cast<uint8_t>(scale);
  }

  // An item is one lane of a tile. The tiles that hold the last lanes come first, and then those that hold
  // the last blocks.
  LB_DEVICE void zero_padding() const {
    if (!has_padding) return;
    const int64_t in_last_lanes = map.padded_blocks / kScaleTileBlocks * kScaleTileLanes;
    const int64_t items = in_last_lanes + (map.padded_blocks > map.blocks ? map.lanes : 0);
#pragma unroll 1
    for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < items;
         item += int64_t{gridDim.x} * blockDim.x) {
      const bool low = item < in_last_lanes;
      // In the order in which a swizzled tile lies.
      const int64_t in_tile = item % 4 * 32 + item / 4 % 32;
      const int64_t lane = low ? map.padded_lanes - kScaleTileLanes + in_tile : item - in_last_lanes;
      if (low && lane < map.lanes) continue;
      int64_t block = low ? item / kScaleTileLanes * kScaleTileBlocks : map.blocks;
      if (low && (plain_rows || map.swizzled()) && detail::misalignment(at(lane, block), 4) == 0) {
        detail::write_unit<4>(at(lane, block), 0);
        continue;
      }
#pragma unroll 1
      do store(lane, block, 0);
      while (++block % kScaleTileBlocks != 0);
    }
  }
};

// With blocks that run down the columns, `down` is the column, and `across` the block within it.
struct MxQuantizer {
  using Factor = float;
  OutputRows q;
  ByteScales scales;
  MxScaler scaler;
  ByteFloat element;  // Or only the name of FP4.
  lb_ties ties;

  LB_HOST_DEVICE int code_bits() const { return element.encoder.format.id == LB_E2M1 ? 4 : 8; }
  LB_DEVICE bool skips_nan() const { return scaler.skips_nan(); }
  LB_DEVICE void zero_padding() const { scales.zero_padding(); }

  LB_DEVICE Factor scale(uint32_t amax, int64_t down, int64_t across, bool stores) const {
    const BlockScale block = scaler.block_scale(amax);
    if (stores) scales.store(down, across, block.code);
    return block.multiplier;
  }

  template <int Chunks, class FactorOf, class Store>
  LB_DEVICE void encode(Floats (&values)[Chunks], const FactorOf& factor_of, const Store& store) const {
    uint32_t largest = 0;
    each_value(values, [&](float /*value*/, int i) { largest = greater(largest, bits_of(factor_of(i))); });
    if (largest > kInfBits && !element.encoder.format.has_nan()) {  // Poison is then 0.
      each_value(values, [&](float& value, int i) { value = factor_of(i) > 0 ? value * factor_of(i) : 0; });
    } else {
      each_value(values, [&](float& value, int i) { value *= factor_of(i); });
    }
    break_ties(ties, values);
    if (code_bits() == 4) return store_as_fp4(values, scaler.may_clip(), store);
    store_as(element, values, store);
  }
};

// For scheme=none. A kernel may skip the maxima, which nothing reads.
template <class Output>
struct NoQuantizer {
  struct Factor {};
  OutputRows q;

  LB_HOST_DEVICE int code_bits() const { return Output::kBits; }
  LB_DEVICE bool skips_nan() const { return false; }
  LB_DEVICE void zero_padding() const {}
  LB_DEVICE Factor scale(uint32_t /*amax*/, int64_t /*down*/, int64_t /*across*/, bool /*stores*/) const {
    return {};
  }

  template <int Chunks, class FactorOf, class Store>
  LB_DEVICE void encode(Floats (&values)[Chunks], const FactorOf& /*factor_of*/, const Store& store) const {
    store_as(Output{}, values, store);
  }
};

template <class Quantizer>
inline constexpr bool kHasScales = true;
template <class Output>
inline constexpr bool kHasScales<NoQuantizer<Output>> = false;

// The rest is for the host. Each takes the valid extents of a matrix that fits in memory, states its rules to
// `check`, and returns nothing if `check` has failed.

// `groups` is the shape of the scales.
std::optional<DynamicQuantizer> dynamic_quantizer(ArgumentCheck& check, const lb_dynamic_quantize_args& args,
                                                  lb_shape groups);
// For one axis, which is not LB_AXIS_BOTH. A fused op's outputs have no axis in their names.
std::optional<MxQuantizer> mx_quantizer(ArgumentCheck& check, const lb_mx_quantize_args& args, lb_axis axis,
                                        bool fused = false);

// The end of a fused call.
struct FusedOutputs {
  int64_t rows;
  int64_t cols;
  lb_format dtype;
  lb_math math;
  lb_quantizer quantizer;
  lb_output q;
  lb_output scales;

  template <class Args>
  static FusedOutputs of(const Args& args) {
    return {args.rows, args.cols, args.dtype, args.math, args.quantizer, args.q, args.scales};
  }

  std::optional<DynamicQuantizer> dynamic(ArgumentCheck& check) const;
  std::optional<MxQuantizer> mx(ArgumentCheck& check) const;
};

// Calls visit(quantizer, group) unless `check` has failed. `group` counts columns, and 0 is the whole row.
template <class Input, class Visitor>
lb_status with_quantizer(ArgumentCheck& check, const FusedOutputs& call, const Visitor& visit) {
  check.option("scheme", call.quantizer.scheme, LB_SCHEME_NONE);
  check.option("math", call.math, LB_MATH_FAST);
  if (call.quantizer.scheme == LB_SCHEME_DYNAMIC) {
    const auto quantizer = call.dynamic(check);
    return quantizer ? visit(*quantizer, static_cast<int>(call.quantizer.group)) : LB_INVALID_ARGUMENT;
  }
  if (call.quantizer.scheme == LB_SCHEME_MX) {
    const auto quantizer = call.mx(check);
    return quantizer ? visit(*quantizer, kMxBlock) : LB_INVALID_ARGUMENT;
  }
  const NoQuantizer<Input> quantizer{check.output("q", call.q, call.rows, call.cols, Input::kBits)};
  return check.failed() ? LB_INVALID_ARGUMENT : visit(quantizer, 2 * kChunk);
}

}  // namespace lb
