// PTX as it is written. Every string_view points into the module's text.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "emulator/ptx/executor.h"
#include "emulator/ptx/machine/instruction.h"

namespace lb::ptx {

// An operand, or a part of one.
struct Term {
  enum class Kind : u8 {
    name,  // %r1, %tid.x, or table+8.
    integer,
    f32,  // `value` has its bits.
    f64,
    vector,   // {a, b}
    pair,     // a|b
    address,  // [a+8], or [map, {x, y}]
    list,     // (a, b)
    operand,  // Never parsed: a register that the decoder has made or looked up.
  };

  Kind kind = Kind::integer;
  bool is_negated = false;
  std::string_view name;
  std::string_view component;
  s64 value = 0;
  std::vector<Term> parts;
  Operand operand;

  static Term of(Operand operand) { return {.kind = Kind::operand, .operand = operand}; }
  static Term of(s64 value) { return {.value = value}; }
  bool is_number() const { return kind == Kind::integer || kind == Kind::f32 || kind == Kind::f64; }
  u64 bits_as(Type type) const;  // Of a number.
};

struct Declaration {
  std::string_view name;
  std::optional<Space> space;  // None for a register.
  Type type = Type::b8;
  u32 vector_size = 1;
  u32 registers = 0;  // 8 for %r<8>.
  u64 bytes = 0;      // 0 for an array of unknown size.
  u64 alignment = 1;
  bool is_extern = false;
  std::vector<Term> initial;  // Flattened.
  int line = 0;
};

// A place in the source, as .loc gives it.
struct Location {
  static constexpr u32 kNone = ~u32{0};

  u32 file = 0;
  u32 line = 0;
  u32 inlined_at = kNone;
};

struct Statement {
  enum class Kind : u8 { instruction, label, declaration, branch_targets, open, close };

  Kind kind = Kind::instruction;
  std::string_view name;  // The mnemonic, or the label.
  std::vector<std::string_view> modifiers;
  std::vector<Term> terms;  // Operands. For `open` the scope's labels, and for `branch_targets` its own.
  std::optional<Term> guard;
  u32 declaration = 0;
  u32 location = Location::kNone;
  int line = 0;
  std::string_view text;
};

struct Body {
  std::vector<Statement> statements;  // From its `open` to its `close`.
  std::vector<Declaration> declarations;
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Declaration> results;
  std::vector<Declaration> parameters;
  u64 most_threads = 1024;
  Dim3 required_block = {0, 0, 0};
  Dim3 required_cluster = {0, 0, 0};
  std::string_view body;  // With its braces. Empty if it is only declared.
  int body_line = 0;
};

struct Syntax {
  int target = 0;
  bool is_for_one_architecture = false;  // sm_90a
  std::map<u32, std::string> files;
  std::map<std::string_view, Function> functions;
  std::vector<std::string_view> kernels;  // In the order of the text.
  std::map<std::string_view, Declaration> variables;
};

// Passes over the bodies of functions. Both throw a Refusal.
Syntax parse_module(std::string_view text);
Body parse_body(const Function& function, std::vector<Location>& locations);

[[noreturn]] void refuse_line(int line, const std::string& why);

// For a message: printable, on one line and not too long.
std::string quoted(std::string_view text);

}  // namespace lb::ptx
