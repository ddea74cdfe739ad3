#include "decoder.h"

#include <algorithm>
#include <utility>

#include "builder.h"

namespace lb::ptx {
namespace {

constexpr int kMostOperands = 64;

std::string listed(auto names, auto spell) {
  std::string text;
  for (const auto& name : names) text.append(text.empty() ? "." : ", .").append(spell(name));
  return text;
}

}  // namespace

Decoder::Decoder(Builder& builder, const Statement& statement)
    : builder_(builder), statement_(statement), modifiers_(statement.modifiers) {
  operands_.reserve(statement.terms.size() + 1);
  if (statement.terms.size() > kMostOperands) refuse("there are too many operands");
}

std::string_view Decoder::mnemonic() const { return statement_.name; }

int Decoder::target() const { return builder_.program.syntax->target; }

void Decoder::refuse(const std::string& why) const { builder_.refuse(why); }

bool Decoder::has(std::string_view modifier) const { return std::ranges::count(modifiers_, modifier) > 0; }

bool Decoder::take(std::string_view modifier) { return take_one_of({modifier}) == 0; }

int Decoder::take_one_of(Names modifiers) {
  const auto found = std::ranges::find_first_of(modifiers_, modifiers, is_same_word);
  if (found == modifiers_.end()) return -1;
  const int index = std::ranges::find(modifiers, *found) - modifiers.begin();
  modifiers_.erase(found);
  return index;
}

int Decoder::need_one_of(Names modifiers) {
  const int index = take_one_of(modifiers);
  if (index < 0) refuse("the executor needs one of " + listed(modifiers, std::identity()));
  return index;
}

std::string_view Decoder::take_starting(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix) && take(modifier)) return modifier;
  }
  return {};
}

std::optional<Type> Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = type_named(modifier); type && take(modifier)) return type;
  }
  return std::nullopt;
}

Type Decoder::need_type() {
  const std::optional<Type> type = take_type();
  if (!type) refuse("a type is missing, or unknown");
  if (type == Type::b128) refuse("the executor lacks .b128");
  return *type;
}

Type Decoder::need_type(std::initializer_list<Type> legal) {
  const std::optional<Type> type = take_type();
  if (!type || std::ranges::count(legal, *type) == 0)
    refuse("the executor needs one of " + listed(legal, name_of));
  return *type;
}

Space Decoder::take_space() {
  constexpr Space kSpaces[] = {Space::generic, Space::global,   Space::shared, Space::shared, Space::cluster,
                               Space::local,   Space::constant, Space::param,  Space::param,  Space::param};
  const int index = take_one_of({"global", "shared", "shared::cta", "shared::cluster", "local", "const",
                                 "param", "param::entry", "param::func"});
  return instruction_.space = kSpaces[index + 1];
}

bool Decoder::has_float_type() const {
  return std::ranges::any_of(
      modifiers_, [](std::string_view name) { return is_float(type_named(name).value_or(Type::b8)); });
}

const std::optional<Term>& Decoder::guard() const { return statement_.guard; }

int Decoder::operand_count() const { return statement_.terms.size(); }

int Decoder::vector_size(int index) const {
  if (index >= operand_count()) refuse("an operand is missing");
  const Term& given = statement_.terms[index];
  return given.kind == Term::Kind::vector || given.kind == Term::Kind::pair ? given.parts.size() : 1;
}

bool Decoder::is_constant(int index) const {
  if (index >= operand_count()) return false;
  const Term& given = statement_.terms[index];
  if (given.kind == Term::Kind::operand) return builder_.constant_behind(given.operand).has_value();
  const Symbol* symbol = given.kind == Term::Kind::name ? builder_.find(given.name) : nullptr;
  if (symbol == nullptr || symbol->kind != Symbol::Kind::register_) return given.is_number();
  return builder_.registers[symbol->value].constant.has_value();
}

const Term& Decoder::term(int index) {
  if (index >= operand_count()) refuse("an operand is missing");
  operands_used_ |= u64{1} << index;
  return statement_.terms[index];
}

std::span<const Term> Decoder::elements(int index, int count) {
  const Term& given = term(index);
  const std::span<const Term> all = given.kind == Term::Kind::vector ? given.parts : std::span(&given, 1);
  if (std::ssize(all) != count) {
    refuse("operand " + std::to_string(index + 1) + " must have " + std::to_string(count) + " elements");
  }
  return all;
}

// It has the bits of its declaration.
Operand Decoder::register_for(const Term& term, Type type) const {
  if (term.kind == Term::Kind::operand) return term.operand;
  if (term.kind != Term::Kind::name) refuse("an operand must be a register");
  const Symbol* symbol = builder_.find(term.name);
  if (symbol == nullptr) refuse(quoted(term.name) + " is not declared, or the executor lacks it");
  if (symbol->kind != Symbol::Kind::register_ || term.value != 0 || !term.component.empty()) {
    refuse(quoted(term.name) + " must be a plain register");
  }
  const u8 bits = builder_.registers[symbol->value].bits;
  if (bits < bits_of(type) || (bits == 1) != (type == Type::pred) || (term.is_negated && bits != 1)) {
    refuse(quoted(term.name) + " cannot hold a ." + std::string(name_of(type)));
  }
  return {.offset = static_cast<u32>(symbol->value), .bits = bits, .is_negated = term.is_negated};
}

void Decoder::source(const Term& term, Type type) {
  const int bits = bits_of(type);
  if (term.is_number()) {
    if (is_float(type) && type != Type::f32 && type != Type::f64 && term.kind != Term::Kind::integer) {
      refuse("a real constant cannot be a ." + std::string(name_of(type)));
    }
    return append_constant(term.bits_as(type), type);
  }
  const Symbol* symbol = term.kind == Term::Kind::name ? builder_.find(term.name) : nullptr;
  if (symbol != nullptr && symbol->kind == Symbol::Kind::variable && bits >= 32) {
    return append(builder_.address_of(*symbol, term.value, bits));
  }
  const std::optional<Operand> special =
      symbol == nullptr ? read_special_register(builder_, term) : std::nullopt;
  Operand operand = special ? *special : register_for(term, type);
  if ((operand.bits == 1) != (bits == 1) || (operand.bits < 64 && bits == 64))
    refuse("an operand has the wrong size");
  if (operand.bits == 64 && bits < 64) {
    const Operand narrow = builder_.new_register(32);
    builder_
        .add_step(integer_conversion(Type::u32, Type::u64), {as_destination(narrow), operand}, Taint::moved)
        .is_pure = true;
    operand = narrow;
  }
  operand.bits = bits;
  append(operand);
}

void Decoder::destination(const Term& term, Type type) {
  const int bits = bits_of(type);
  Operand operand = as_destination(term.name == "_" ? builder_.new_register(bits) : register_for(term, type));
  if (operand.is_negated) refuse("a destination cannot be negated");
  if (operand.bits > bits && (operand.bits == 64 || is_signed(type))) {
    extensions_.push_back({builder_.new_register(bits), operand, type});
    operand = as_destination(extensions_.back().from);
  }
  operand.bits = bits;
  append(operand);
}

void Decoder::destination(int index, Type type, int count) {
  for (const Term& element : elements(index, count)) destination(element, type);
}

void Decoder::source(int index, Type type, int count) {
  for (const Term& element : elements(index, count)) source(element, type);
}

void Decoder::operands(Type result, std::initializer_list<Type> sources) {
  destination(0, result);
  int index = 0;
  for (const Type type : sources) source(++index, type);
}

void Decoder::destination_pair(int index, Type first) {
  const Term& given = term(index);
  const bool is_pair = given.kind == Term::Kind::pair;
  destination(is_pair ? given.parts[0] : given, first);
  destination(is_pair ? given.parts[1] : Term{.kind = Term::Kind::name, .name = "_"}, Type::pred);
}

s64 Decoder::constant(int index) {
  if (term(index).kind != Term::Kind::integer)
    refuse("operand " + std::to_string(index + 1) + " must be an integer");
  return term(index).value;
}

void Decoder::append_constant(u64 value, Type type) {
  append(builder_.constant(type == Type::pred && value != 0 ? kAllLanes : value, bits_of(type)));
}

s32 Decoder::append_base(const Term& address, Space space) {
  if (address.kind != Term::Kind::address) refuse("an address must stand in [ ]");
  Term base = address.parts[0];
  if (base.kind == Term::Kind::integer) return append_constant(base.value, Type::u64), 0;
  const s64 displacement = std::exchange(base.value, 0);
  if (displacement != static_cast<s32>(displacement)) refuse("an offset must fit in 32 bits");
  const Symbol* symbol = base.kind == Term::Kind::name ? builder_.find(base.name) : nullptr;
  if (symbol != nullptr && symbol->kind == Symbol::Kind::variable) {
    const bool needs_window = symbol->space == Space::shared && space == Space::generic;
    append(builder_.address_of(*symbol, needs_window ? kSharedWindow : 0, 64));
  } else {
    append(register_for(base, Type::u32));
  }
  return displacement;
}

void Decoder::address(int index) {
  instruction_.displacement = append_base(term(index), instruction_.space);
  if (term(index).parts.size() != 1) refuse("an address has too many parts");
}

void Decoder::address_pair(const Term& address, Space space) {
  append_constant(static_cast<u32>(append_base(address, space)), Type::s32);
}

void Decoder::decode() {
  for (const auto family : {decode_data_movement, decode_memory, decode_collective, decode_control,
                            decode_asynchronous, decode_integer, decode_math}) {
    const bool computes_only =
        family == decode_data_movement || family == decode_integer || family == decode_math;
    if (const Handler handler = family(*this)) return finish(handler, computes_only);
  }
  refuse("the executor lacks the instruction " + quoted(mnemonic()));
}

void Decoder::finish(Handler handler, bool computes_only) {
  if (!modifiers_.empty())
    refuse("the executor lacks the modifier " + quoted("." + std::string(modifiers_[0])));
  if (std::popcount(operands_used_) != operand_count()) refuse("there are too many operands");
  if (instruction_.meeting != Meeting::none) instruction_.flow = Flow::meeting;
  if (statement_.guard) instruction_.guard = register_for(*statement_.guard, Type::pred);
  instruction_.run = handler;
  Step& step = builder_.add_step(handler, std::move(operands_), instruction_.taint);
  step.instruction = instruction_;
  step.is_pure = computes_only && instruction_.flow == Flow::next && instruction_.taint != Taint::own;
  step.is_copy = is_copy_;
  if (is_copy_ && !statement_.guard) {
    Builder::Register& copy = builder_.registers[step.operands[0].offset];
    if (copy.is_written_once) copy.constant = builder_.constant_behind(step.operands[1]);
  }
  for (const auto& [from, to, type] : extensions_) {
    const Type wide = to.bits == 64 ? Type::u64 : to.bits == 32 ? Type::u32 : Type::u16;
    const Type narrow = is_signed(type) ? type : Type::u32;
    Step& extension = builder_.add_step(integer_conversion(wide, narrow), {to, from}, Taint::moved);
    extension.instruction.guard = instruction_.guard;
    extension.is_pure = true;
  }
}

}  // namespace lb::ptx
