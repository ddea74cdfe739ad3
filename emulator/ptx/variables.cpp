#include "variables.h"

#include <algorithm>
#include <cstring>

namespace lb::ptx {
namespace {

constexpr u64 kMostVariableBytes = u64{1} << 31;
constexpr u64 kVariableGap = 256;  // So that an overrun of one does not reach the next.

bool needs_memory(const Syntax& syntax, const Declaration& variable) {
  return variable.space != Space::shared && !variable.is_extern &&
         std::ranges::none_of(variable.initial,
                              [&](const Term& term) { return syntax.functions.contains(term.name); });
}

}  // namespace

Variables::Variables(const Syntax& syntax) {
  u64 bytes = 0;
  for (const auto& [name, variable] : syntax.variables) {
    if (needs_memory(syntax, variable)) bytes += variable.bytes + variable.alignment + 2 * kVariableGap;
    if (bytes > kMostVariableBytes) refuse_line(variable.line, "the module has over 2 GB of variables");
  }
  if (bytes == 0) return;
  memory_.reset(std::calloc(bytes, 1));
  if (memory_ == nullptr) throw Refusal("there is no memory for the module's variables");
  u8* next = static_cast<u8*>(memory_.get());
  for (const auto& [name, variable] : syntax.variables) {
    if (!needs_memory(syntax, variable)) continue;
    next += -reinterpret_cast<u64>(next) & (std::max(variable.alignment, kVariableGap) - 1);
    all.push_back({std::string(name), next, variable.bytes});
    addresses[name] = reinterpret_cast<u64>(next);
    next += variable.bytes + kVariableGap;
  }
  for (const Variable& placed : all) {
    const Declaration& variable = syntax.variables.at(placed.name);
    const std::size_t width = bits_of(variable.type) / 8;
    for (std::size_t i = 0; i < variable.initial.size(); ++i) {
      const Term& term = variable.initial[i];
      const auto target = addresses.find(term.name);
      if (!term.is_number() && (target == addresses.end() || width != 8)) {
        refuse_line(variable.line, "the executor lacks an initial value of " + quoted(variable.name));
      }
      const u64 value = term.is_number() ? term.bits_as(variable.type) : target->second + term.value;
      std::memcpy(static_cast<u8*>(placed.data) + i * width, &value, std::min(width, sizeof value));
    }
  }
}

}  // namespace lb::ptx
