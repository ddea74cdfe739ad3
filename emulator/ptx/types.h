// PTX's types and state spaces.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace lb::ptx {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s8 = std::int8_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;

// clang-format off
enum class Type : u8 {
  pred, b8, b16, b32, b64, b128, u8, u16, u32, u64, s8, s16, s32, s64,
  f16, f16x2, bf16, bf16x2, tf32, f32, f32x2, f64, e4m3, e5m2, e4m3x2, e5m2x2,
  e2m1x2, e2m3x2, e3m2x2, ue8m0x2, u16x2, s16x2, b1, u4, s4,
};
// clang-format on

// Decoding compares many short words, most of them unequal.
constexpr bool is_same_word(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a.empty() || (a.front() == b.front() && a.back() == b.back() && a == b));
}

std::optional<Type> type_named(std::string_view name);
std::string_view name_of(Type type);
int bits_of(Type type);

constexpr bool is_untyped(Type type) { return type >= Type::b8 && type <= Type::b128; }
constexpr bool is_signed(Type type) { return type >= Type::s8 && type <= Type::s64; }
constexpr bool is_integer(Type type) { return type >= Type::u8 && type <= Type::s64; }
constexpr bool is_float(Type type) { return type >= Type::f16 && type <= Type::ue8m0x2; }

// `cluster` is .shared::cluster.
enum class Space : u8 { generic, global, shared, cluster, local, constant, param };

}  // namespace lb::ptx
