// Declarations of registers, parameters and variables.
#include <algorithm>

#include "lexer.h"

namespace lb::ptx {
namespace {

constexpr u64 kLargestVariable = u64{1} << 30;
constexpr u64 kMostRegisters = 1 << 22;
constexpr u64 kWidestAlignment = 1 << 16;

void flatten(Lexer& lexer, const Term& term, std::span<const u64> extents, std::vector<Term>& into) {
  if (term.kind != Term::Kind::vector) return into.push_back(term);
  if (extents.empty()) lexer.refuse("an initializer has more dimensions than its variable");
  if (extents.size() > 1 &&
      std::ranges::any_of(term.parts, [&](const Term& row) { return row.parts.size() != extents[1]; })) {
    lexer.refuse("the executor needs each row of an initializer in full");
  }
  for (const Term& part : term.parts) flatten(lexer, part, extents.subspan(1), into);
}

void parse_initializer(Lexer& lexer, std::span<const u64> extents, Declaration& variable) {
  flatten(lexer, parse_term(lexer), extents, variable.initial);
  const u64 bytes = variable.initial.size() * (bits_of(variable.type) / 8);
  if (variable.bytes == 0) variable.bytes = bytes;
  if (bytes > variable.bytes) lexer.refuse(quoted(variable.name) + " has too many initial values");
}

void parse_attributes(Lexer& lexer, Declaration& common) {
  bool has_type = false;
  bool is_pointer = false;
  while (lexer.at(Token::Kind::dotted)) {
    if (lexer.take_dotted("align")) {
      const u64 alignment = parse_count(lexer, kWidestAlignment, "an alignment");
      if (!std::has_single_bit(alignment)) lexer.refuse("an alignment must be a power of two");
      if (!is_pointer) common.alignment = alignment;  // After .ptr it is that of the data.
    } else if (lexer.take_dotted("ptr")) {
      is_pointer = true;
      take_state_space(lexer);
    } else if (lexer.take_dotted("attribute")) {
      lexer.expect('(');
      if (!lexer.take_dotted("managed")) lexer.refuse_next("`.managed`");
      lexer.expect(')');
    } else if (lexer.peek().text == "v2" || lexer.peek().text == "v4") {
      common.vector_size = lexer.take().text[1] - '0';
    } else {
      const std::optional<Type> type = type_named(lexer.peek().text);
      if (!type || has_type || (common.space && bits_of(*type) < 8))
        lexer.refuse_next("a type that the executor has");
      lexer.take();
      common.type = *type;
      has_type = true;
    }
  }
  if (!has_type) lexer.refuse_next("a type");
  common.bytes = bits_of(common.type) / 8 * common.vector_size;
  common.alignment = std::max(common.alignment, common.bytes);
}

}  // namespace

std::optional<Space> take_state_space(Lexer& lexer) {
  if (lexer.take_dotted("global")) return Space::global;
  if (lexer.take_dotted("shared")) return Space::shared;
  if (lexer.take_dotted("const")) return Space::constant;
  if (lexer.take_dotted("local")) return Space::local;
  if (lexer.take_dotted("param")) return Space::param;
  return std::nullopt;
}

void parse_declarations(Lexer& lexer, std::optional<Space> space, bool several,
                        std::vector<Declaration>& into) {
  Declaration common{.space = space, .line = lexer.peek().line};
  parse_attributes(lexer, common);
  do {
    Declaration& declared = into.emplace_back(common);
    declared.name = lexer.expect(Token::Kind::name, "a name");
    if (!space) {
      if (!lexer.take('<')) continue;
      declared.registers = parse_count(lexer, kMostRegisters, "a number of registers");
      lexer.expect('>');
      continue;
    }
    std::vector<u64> extents;
    for (; lexer.take('['); lexer.expect(']')) {
      extents.push_back(lexer.at(']') ? 0 : parse_count(lexer, kLargestVariable, "an array's size"));
      declared.bytes *= extents.back();
      if (declared.bytes > kLargestVariable) lexer.refuse(quoted(declared.name) + " is larger than 1 GB");
    }
    if (declared.vector_size > 1) extents.push_back(declared.vector_size);
    if (lexer.take('=')) parse_initializer(lexer, extents, declared);
  } while (several && lexer.take(','));
}

}  // namespace lb::ptx
