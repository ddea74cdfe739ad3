// From a run-time lb_format to the codec that a kernel is instantiated with.
#pragma once

#include "lastbit/device/codec.h"

namespace lb {

constexpr bool is_wide(lb_format format) { return format >= LB_F32 && format <= LB_F16; }
constexpr bool is_element(lb_format format) { return format >= LB_E4M3 && format <= LB_E2M1; }
constexpr bool is_format(lb_format format) { return format >= LB_F32 && format <= LB_E8M0; }

constexpr int storage_bits(lb_format format) {
  return format == LB_F32 ? 32 : is_wide(format) ? 16 : format == LB_E2M1 ? 4 : 8;
}

inline constexpr const char* kWideNames = "LB_F32, LB_BF16 or LB_F16";
inline constexpr const char* kElementNames = "an 8-, 6- or 4-bit element format, LB_E4M3 to LB_E2M1";

template <class Visitor>
lb_status with_wide_codec(lb_format format, const Visitor& visit) {
  return format == LB_F32 ? visit(F32{}) : format == LB_BF16 ? visit(Bf16{}) : visit(F16{});
}

template <class Visitor>
lb_status with_element_codec(lb_format format, bool saturate, const Visitor& visit) {
  return format == LB_E2M1 ? visit(Fp4{}) : visit(ByteFloat{Encoder(format, saturate)});
}

}  // namespace lb
