// How the plain kernels read and write a plugin's tensors.
#pragma once

#include <lastbit/plugin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <string_view>
#include <vector>

namespace {

constexpr int64_t kLanes = 16;

struct Type {
  std::string_view name;
  int bits;
  int fraction_bits = 0;  // 0 for an integer.
  int bias = 0;
};
constexpr std::array<Type, 10> kTypes{{{"f32", 32, 23, 127},
                                       {"bf16", 16, 7, 127},
                                       {"f16", 16, 10, 15},
                                       {"e4m3", 8, 3, 7},
                                       {"e5m2", 8, 2, 15},
                                       {"e2m1", 4, 1, 1},
                                       {"e8m0", 8},
                                       {"int8", 8},
                                       {"u8", 8},
                                       {"int32", 32}}};

inline float power_of_two(int exponent) {
  return std::bit_cast<float>(static_cast<uint32_t>(exponent + 127) << 23);
}

inline float widen(const Type& type, uint32_t code) {
  if (type.bias == 127) return std::bit_cast<float>(code << (32 - type.bits));
  if (type.bias == 0) {
    if (type.name != "e8m0") return static_cast<int8_t>(code);
    return code == 255 ? NAN : std::ldexp(1.0F, static_cast<int>(code) - 127);
  }
  const uint32_t magnitude = code & ((1U << (type.bits - 1)) - 1);
  const uint32_t field = magnitude >> type.fraction_bits;
  const uint32_t fraction = magnitude - (field << type.fraction_bits);
  const uint32_t significand = field == 0 ? fraction : fraction + (1U << type.fraction_bits);
  float value = static_cast<float>(significand) *
                power_of_two(static_cast<int>(std::max(field, 1U)) - type.bias - type.fraction_bits);
  if (type.bias == 15 && field == 31) value = fraction == 0 ? INFINITY : NAN;
  if (type.bias == 7 && magnitude == 0x7F) value = NAN;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) | code >> (type.bits - 1) << 31);
}

inline uint32_t narrow(const Type& type, float value) {
  if (type.bits == 32) return std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return 0x7FFF;
  const int exponent = std::clamp(std::ilogb(value), 1 - type.bias, type.bias + 1);
  const double steps = std::nearbyint(std::ldexp(double{std::fabs(value)}, type.fraction_bits - exponent));
  const double code = std::ldexp(exponent + type.bias - 1, type.fraction_bits) + steps;
  const double infinity = std::ldexp(2 * type.bias + 1, type.fraction_bits);
  return static_cast<uint32_t>(std::min(code, infinity)) | (std::signbit(value) ? 0x8000U : 0);
}

struct Matrix {
  Matrix(const lb_call* call, const char* name) : tensor(lb_find_tensor(call, name)) {
    if (tensor != nullptr) type = std::ranges::find(kTypes, tensor->format, &Type::name);
  }

  uint8_t* address(int64_t line, int64_t col) const {
    return static_cast<uint8_t*>(tensor->data) + line * tensor->pitch + col * type->bits / 8;
  }
  uint32_t code(int64_t line, int64_t col) const {
    const uint8_t* at = address(line, col);
    if (type->bits <= 8) return type->bits == 8 ? *at : *at >> col % 2 * 4 & 15;
    uint32_t bits = at[0] | at[1] << 8;
    if (type->bits == 32) std::memcpy(&bits, at, 4);
    return bits;
  }
  float at(int64_t line, int64_t col) const { return widen(*type, code(line, col)); }

  // Padded with zeros to whole lanes.
  std::vector<float> rows(int64_t first, int64_t count, int64_t padded) const {
    std::vector<float> values(count * padded);
    for (int64_t line = 0; line < count; ++line) {
      for (int64_t col = 0; col < tensor->cols; ++col) values[line * padded + col] = at(first + line, col);
    }
    return values;
  }

  const lb_tensor* tensor;
  const Type* type = nullptr;
};

using Four = float __attribute__((vector_size(16), aligned(4), may_alias));

inline float dot(const float* a, const float* b, int64_t first, int64_t end) {
  Four lanes[kLanes / 4] = {};
  for (int64_t i = first; i < end; i += kLanes) {
#pragma GCC unroll 4
    for (int j = 0; j < kLanes / 4; ++j)
      lanes[j] += reinterpret_cast<const Four*>(a + i)[j] * reinterpret_cast<const Four*>(b + i)[j];
  }
  const Four four = lanes[0] + lanes[1] + (lanes[2] + lanes[3]);
  return four[0] + four[1] + (four[2] + four[3]);
}

}  // namespace
