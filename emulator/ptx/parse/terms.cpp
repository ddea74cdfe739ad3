// Operands, and the constant expressions in them.
#include <charconv>

#include "lexer.h"

namespace lb::ptx {
namespace {

constexpr int kDeepestTerm = 32;

using TermKind = Term::Kind;

Term parse_number(Lexer& lexer) {
  std::string_view digits = lexer.peek().text;
  Term term;
  const auto read = [&](auto& into, auto base_or_format) {
    const char* end = std::to_address(digits.end());
    const auto [stop, error] = std::from_chars(std::to_address(digits.begin()), end, into, base_or_format);
    if (error != std::errc() || stop != end) lexer.refuse(quoted(lexer.peek().text) + " is not a number");
    term.value = std::bit_cast<s64>(into);
  };
  u64 bits = 0;
  const char prefix = digits.size() > 2 && digits[0] == '0' ? digits[1] | 0x20 : 0;
  if ((prefix == 'f' && digits.size() == 10) || (prefix == 'd' && digits.size() == 18)) {
    term.kind = prefix == 'f' ? TermKind::f32 : TermKind::f64;
    digits.remove_prefix(2);
    read(bits, 16);
  } else if (prefix != 'x' && digits.find_first_of(".eE") != digits.npos) {
    term.kind = TermKind::f64;
    double real = 0;
    read(real, std::chars_format::general);
  } else {
    if (digits.ends_with('U')) digits.remove_suffix(1);
    if (prefix == 'x' || prefix == 'b') digits.remove_prefix(2);
    read(bits, prefix == 'x' ? 16 : prefix == 'b' ? 2 : digits.starts_with('0') ? 8 : 10);
  }
  lexer.take();
  return term;
}

// 0 for what is no operator.
int precedence(const Lexer& lexer) {
  if (!lexer.at(Token::Kind::mark)) return 0;
  switch (lexer.peek().text[0]) {
    case '|': return 1;
    case '^': return 2;
    case '&': return 3;
    case '<':
    case '>': return 4;
    case '+':
    case '-': return 5;
    case '*':
    case '/': return 6;
    default: return 0;
  }
}

s64 apply(const Lexer& lexer, char operation, s64 a, s64 b) {
  const u64 x = a;
  const u64 y = b;
  switch (operation) {
    case '|': return a | b;
    case '^': return a ^ b;
    case '&': return a & b;
    case '<': return x << (y & 63);
    case '>': return a >> (y & 63);
    case '+': return x + y;
    case '-': return x - y;
    case '*': return x * y;
    default: break;
  }
  if (b == 0) lexer.refuse("a constant is divided by zero");
  return b == -1 ? -x : a / b;
}

Term parse_expression(Lexer& lexer, int depth, int least_precedence = 1);

Term parse_group(Lexer& lexer, TermKind kind, char closer, int depth) {
  Term group{kind};
  if (kind == TermKind::list && lexer.take(closer)) return group;
  do {
    group.parts.push_back(parse_expression(lexer, depth + 1));
  } while (lexer.take(','));
  lexer.expect(closer);
  return group;
}

Term parse_unary(Lexer& lexer, int depth) {
  if (depth > kDeepestTerm) lexer.refuse("an operand is nested too deeply");
  if (lexer.at(Token::Kind::number)) return parse_number(lexer);
  if (lexer.take('{')) return parse_group(lexer, TermKind::vector, '}', depth);
  if (lexer.take('[')) return parse_group(lexer, TermKind::address, ']', depth);
  if (lexer.take('(')) {
    const Term list = parse_group(lexer, TermKind::list, ')', depth);
    return list.parts.size() == 1 && list.parts[0].is_number() ? list.parts[0] : list;
  }
  if (lexer.at('-') || lexer.at('+') || lexer.at('!') || lexer.at('~')) {
    const char sign = lexer.take().text[0];
    Term term = parse_unary(lexer, depth + 1);
    if (term.kind == TermKind::name && sign == '!') {
      term.is_negated = !term.is_negated;
    } else if (term.kind == TermKind::integer) {
      const u64 value = term.value;
      term.value = sign == '-' ? -value : sign == '!' ? value == 0 : sign == '~' ? ~value : value;
    } else if (term.is_number() && sign == '-') {
      term.value ^= term.kind == TermKind::f32 ? s64{1} << 31 : INT64_MIN;
    } else {
      lexer.refuse(quoted({&sign, 1}) + " cannot stand before this operand");
    }
    return term;
  }
  Term term{.kind = TermKind::name, .name = lexer.expect(Token::Kind::name, "an operand")};
  if (term.name == "WARP_SZ") return Term::of(kLanes);
  if (term.name == "generic" && lexer.take('(')) {  // In an initializer, where every address is generic.
    term.name = lexer.expect(Token::Kind::name, "a variable");
    lexer.expect(')');
  }
  if (lexer.at(Token::Kind::dotted)) term.component = lexer.take().text;
  return term;
}

Term parse_expression(Lexer& lexer, int depth, int least_precedence) {
  Term left = parse_unary(lexer, depth);
  for (int level = 0; (level = precedence(lexer)) >= least_precedence;) {
    const char operation = lexer.take().text[0];
    if (operation == '<' || operation == '>') lexer.expect(operation);
    Term right = parse_expression(lexer, depth + 1, level + 1);
    if (operation == '|' && left.kind == TermKind::name && right.kind == TermKind::name) {
      left = {.kind = TermKind::pair, .parts = {left, right}};
      continue;
    }
    const bool is_offset = left.kind == TermKind::name && (operation == '+' || operation == '-');
    if (right.kind != TermKind::integer || (left.kind != TermKind::integer && !is_offset)) {
      lexer.refuse(quoted({&operation, 1}) + " needs integer constants");
    }
    left.value = apply(lexer, operation, left.value, right.value);
  }
  return left;
}

}  // namespace

u64 Term::bits_as(Type type) const {
  if (type == Type::pred) return value != 0 ? kAllLanes : 0;
  const auto real = [&]() -> double {
    if (kind == Kind::integer) return static_cast<double>(value);
    return kind == Kind::f32 ? std::bit_cast<float>(static_cast<u32>(value)) : std::bit_cast<double>(value);
  };
  if (type == Type::f32 && kind != Kind::f32) return std::bit_cast<u32>(static_cast<float>(real()));
  if (type == Type::f64 && kind != Kind::f64) return std::bit_cast<u64>(real());
  return bits_of(type) >= 64 ? value : value & ((u64{1} << bits_of(type)) - 1);
}

Term parse_term(Lexer& lexer) { return parse_expression(lexer, 0); }

u64 parse_count(Lexer& lexer, u64 most, const char* what) {
  if (!lexer.at(Token::Kind::number)) lexer.refuse_next(what);
  const int line = lexer.peek().line;
  const Term term = parse_number(lexer);
  if (term.kind != TermKind::integer || static_cast<u64>(term.value) > most) {
    refuse_line(line, std::string(what) + " must be a whole number of at most " + std::to_string(most));
  }
  return term.value;
}

}  // namespace lb::ptx
