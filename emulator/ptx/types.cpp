#include "types.h"

namespace lb::ptx {
namespace {

struct TypeFacts {
  std::string_view name;
  int bits;
};

// In the order of Type.
constexpr TypeFacts kTypes[] = {
    {"pred", 1},    {"b8", 8},      {"b16", 16},   {"b32", 32},    {"b64", 64},    {"b128", 128},
    {"u8", 8},      {"u16", 16},    {"u32", 32},   {"u64", 64},    {"s8", 8},      {"s16", 16},
    {"s32", 32},    {"s64", 64},    {"f16", 16},   {"f16x2", 32},  {"bf16", 16},   {"bf16x2", 32},
    {"tf32", 32},   {"f32", 32},    {"f32x2", 64}, {"f64", 64},    {"e4m3", 8},    {"e5m2", 8},
    {"e4m3x2", 16}, {"e5m2x2", 16}, {"e2m1x2", 8}, {"e2m3x2", 16}, {"e3m2x2", 16}, {"ue8m0x2", 16},
    {"u16x2", 32},  {"s16x2", 32},  {"b1", 1},     {"u4", 4},      {"s4", 4}};
static_assert(std::size(kTypes) == static_cast<std::size_t>(Type::s4) + 1);

}  // namespace

std::optional<Type> type_named(std::string_view name) {
  for (const TypeFacts& type : kTypes) {
    if (is_same_word(type.name, name)) return static_cast<Type>(&type - kTypes);
  }
  return std::nullopt;
}

std::string_view name_of(Type type) { return kTypes[static_cast<int>(type)].name; }

int bits_of(Type type) { return kTypes[static_cast<int>(type)].bits; }

}  // namespace lb::ptx
