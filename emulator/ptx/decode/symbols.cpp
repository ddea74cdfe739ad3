// The builder's names: registers, constants, and the places of variables.
#include <charconv>

#include "builder.h"

namespace lb::ptx {
namespace {

constexpr u32 kMostLocalBytes = 512 << 10;
constexpr std::size_t kMostConstants = 1 << 18;

// A gap between variables lets an overrun be seen. Those of shared memory keep the alignment that packing
// gives, and all fit in what a matrix descriptor can address.
constexpr u32 kSharedGap = 1024;
constexpr u32 kNarrowSharedGap = 128;
constexpr std::size_t kMostWideGaps = 16;
constexpr u32 kLocalGap = 32;

u32 aligned(u32 address, u32 alignment) { return (address + alignment - 1) & -alignment; }

}  // namespace

Operand Builder::new_register(int bits) {
  registers.push_back({static_cast<u8>(bits)});
  return {.offset = static_cast<u32>(registers.size() - 1), .bits = static_cast<u8>(bits)};
}

Operand Builder::carry() {
  if (!carry_) carry_ = new_register(32);
  return *carry_;
}

Operand Builder::new_constant(int bits) {
  if (program.constants.size() > kMostConstants) refuse("the kernel has too many constants");
  const u32 offset = program.constants.size() * kRegisterBytes;
  program.constants.resize(program.constants.size() + (bits == 64 ? 2 : 1));
  return {.offset = offset, .is_constant = true, .bits = static_cast<u8>(bits)};
}

void Builder::fill(const Operand& constant, u64 value) {
  u8* cells = reinterpret_cast<u8*>(program.constants.data()) + constant.offset;
  if (constant.bits == 64) {
    std::fill_n(reinterpret_cast<u64*>(cells), kLanes, value);
  } else {
    std::fill_n(reinterpret_cast<u32*>(cells), kLanes, value);
  }
}

Operand Builder::constant(u64 value, int bits) {
  const auto [known, is_new] = constants_.try_emplace({value, bits == 64});
  if (is_new) {
    const Operand fresh = new_constant(bits);
    fill(fresh, value);
    known->second = fresh.offset;
  }
  return {.offset = known->second, .is_constant = true, .bits = static_cast<u8>(bits)};
}

std::optional<u64> Builder::constant_behind(const Operand& operand) const {
  if (!operand.is_constant) return registers[operand.offset].constant;
  u64 value = 0;
  std::memcpy(&value, &program.constants[operand.offset / kRegisterBytes], operand.bits == 64 ? 8 : 4);
  return value;
}

Operand Builder::address_of(const Symbol& variable, u64 offset, int bits) {
  if (!variable.is_dynamic_shared) return constant(variable.value + offset, bits);
  // It lies after the static variables, which are not all known yet.
  for (const LateConstant& known : dynamic_addresses_) {
    if (known.offset == offset && known.operand.bits == bits) return known.operand;
  }
  return dynamic_addresses_.emplace_back(LateConstant{new_constant(bits), offset}).operand;
}

Symbol Builder::place(const Declaration& variable) {
  Symbol symbol{.space = *variable.space};
  if (!variable.initial.empty()) refuse(quoted(variable.name) + " cannot have an initial value");
  if (symbol.space == Space::shared) {
    const auto [known, is_new] = shared_symbols_.try_emplace(&variable, symbol);
    known->second.is_dynamic_shared = variable.is_extern;
    if (!is_new || variable.is_extern) return known->second;
    const u32 packed = aligned(program.static_shared_bytes, variable.alignment);
    if (const u32 most = program.syntax->is_for_one_architecture ? 227 : 48;
        packed + variable.bytes > most << 10) {
      refuse("the kernel has over " + std::to_string(most) + " KB of static shared memory");
    }
    const u32 gap = program.shared.size() < kMostWideGaps ? kSharedGap : kNarrowSharedGap;
    known->second.value =
        aligned(shared_end_ + gap + packed - program.static_shared_bytes, variable.alignment);
    program.static_shared_bytes = packed + variable.bytes;
    shared_end_ = known->second.value + variable.bytes;
    if (shared_end_ >> (kRankShift - 1) != 0) refuse("the kernel has too many shared variables");
    program.shared.push_back(
        {variable.name, static_cast<u32>(known->second.value), static_cast<u32>(variable.bytes)});
    return known->second;
  }
  if (symbol.space != Space::local && symbol.space != Space::param) {
    refuse("the executor needs " + quoted(variable.name) + " to be declared outside the function");
  }
  // The arguments of calls are local variables too.
  const u32 address =
      aligned(program.local_bytes + (symbol.space == Space::local ? kLocalGap : 0), variable.alignment);
  if (address + variable.bytes > kMostLocalBytes) refuse("the kernel has over 512 KB of local memory");
  program.local_bytes = address + variable.bytes;
  program.locals.push_back({variable.name, address, static_cast<u32>(variable.bytes)});
  return {.space = Space::local, .value = kLocalWindow + address};
}

Symbol Builder::declare_register(std::string_view name, Type type) {
  const Operand fresh = new_register(bits_of(type));
  const auto& writes = frames_.back().parsed->writes;
  const auto count = writes.find(name);
  registers.back().is_written_once = count != writes.end() && count->second == 1;
  return {.kind = Symbol::Kind::register_, .value = fresh.offset};
}

void Builder::declare(const Declaration& declaration) {
  Scope& scope = frames_.back().scopes.back();
  if (declaration.space) {
    scope.symbols[declaration.name] = place(declaration);
  } else if (declaration.vector_size > 1 || declaration.type == Type::b128) {
    refuse("the executor lacks registers that are vectors, or have 128 bits");
  } else if (declaration.registers > 0) {
    scope.ranges[declaration.name] = &declaration;
  } else {
    scope.symbols[declaration.name] = declare_register(declaration.name, declaration.type);
  }
}

// A register of a range is made when it is first named.
const Symbol* Builder::find_in(Scope& scope, std::string_view name) {
  if (const auto known = scope.symbols.find(name); known != scope.symbols.end()) return &known->second;
  for (std::size_t split = name.size(); split > 1 && name[split - 1] >= '0' && name[split - 1] <= '9';) {
    const auto range = scope.ranges.find(name.substr(0, --split));
    u32 index = UINT32_MAX;
    std::from_chars(name.data() + split, name.data() + name.size(), index);
    if (index == UINT32_MAX) break;
    if (range == scope.ranges.end() || index >= range->second->registers) continue;
    return &(scope.symbols[name] = declare_register(name, range->second->type));
  }
  return nullptr;
}

const Symbol* Builder::find(std::string_view name) {
  std::deque<Scope>& scopes = frames_.back().scopes;
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (const Symbol* symbol = find_in(*scope, name)) return symbol;
  }
  if (const auto known = module_symbols_.find(name); known != module_symbols_.end()) return &known->second;
  if (program.syntax->functions.contains(name)) refuse("the executor lacks pointers to functions");
  const auto declared = program.syntax->variables.find(name);
  if (declared == program.syntax->variables.end()) return nullptr;
  const Declaration& variable = declared->second;
  if (variable.space == Space::shared) return &(module_symbols_[name] = place(variable));
  const auto address = variables_.find(name);
  if (address == variables_.end()) refuse(quoted(name) + " is in another module, or points to a function");
  return &(module_symbols_[name] = {.space = *variable.space, .value = address->second});
}

u32 Builder::label_named(const Term& term) {
  if (term.kind == Term::Kind::operand) return term.operand.offset;
  const Symbol* symbol = term.kind == Term::Kind::name ? find(term.name) : nullptr;
  if (symbol == nullptr || symbol->kind != Symbol::Kind::label) refuse("there is no such label");
  return symbol->value;
}

void Builder::add_kernel(const Function& function, const Kernel& kernel) {
  program.parameter_bytes = kernel.parameter_bytes;
  Scope parameters;
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
    parameters.symbols[function.parameters[i].name] = {
        .space = Space::param, .value = kParameterWindow + kernel.parameters[i].offset};
  }
  add_body(function, std::move(parameters), std::nullopt);
  add_step(nullptr, {}, Taint::own).instruction.flow = Flow::exit;
  steps.back().origin.location = Location::kNone;
  program.is_from_triton = module_symbols_.contains("global_smem");
  program.has_dynamic_shared = !dynamic_addresses_.empty();
  program.dynamic_shared_address = aligned(shared_end_ + kSharedGap, kSharedGap);
  for (const LateConstant& late : dynamic_addresses_)
    fill(late.operand, program.dynamic_shared_address + late.offset);
}

}  // namespace lb::ptx
