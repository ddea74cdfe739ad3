// Turns a kernel's statements into steps over numbered registers. The passes then make a Program of these.
#pragma once

#include <deque>
#include <unordered_map>

#include "emulator/ptx/machine/program.h"

namespace lb::ptx {

// Until registers are allocated, the offset of one is its number, and a branch names a label.
struct Step {
  Instruction instruction;
  std::vector<Operand> operands;
  Origin origin;
  const Statement* statement = nullptr;  // On the last of the steps that it became.
  bool is_pure = false;                  // Its results depend only on its sources and on the launch.
  bool is_copy = false;

  bool is_guarded() const { return instruction.is_guarded(); }
  bool ends_block() const { return instruction.flow >= Flow::branch; }

  // With its guard.
  template <class F>
  void for_each_register(F visit) {
    if (is_guarded() && !instruction.guard.is_constant) visit(instruction.guard);
    for (Operand& operand : operands) {
      if (!operand.is_constant) visit(operand);
    }
  }
};

struct Symbol {
  enum class Kind : u8 { register_, variable, label, branch_targets };

  Kind kind = Kind::variable;
  Space space = Space::generic;
  u64 value = 0;  // A register's or label's number, or an address.
  bool is_dynamic_shared = false;
  const Statement* targets = nullptr;
};

using VariableAddresses = std::map<std::string_view, u64>;

class Builder {
 public:
  struct Register {
    u8 bits = 32;
    bool is_written_once = false;
    std::optional<u64> constant;  // If its one writer is a mov of that.
  };

  // `variables` has the addresses of the module's own.
  Builder(const Syntax& syntax, const VariableAddresses& variables, Program& program);

  void add_kernel(const Function& function, const Kernel& kernel);
  void add_statement(const Statement& statement);

  // These take the origin of the statement that is being added.
  Step& add_step(Handler handler, std::vector<Operand> operands, Taint taint);
  void add_label(u32 label);

  u32 new_label() { return labels++; }
  Operand new_register(int bits);
  Operand new_constant(int bits);  // Its value comes later.
  Operand constant(u64 value, int bits);
  Operand address_of(const Symbol& variable, u64 offset, int bits);
  Operand carry();
  std::optional<u64> constant_behind(const Operand& operand) const;
  const Symbol* find(std::string_view name);
  u32 label_named(const Term& term);
  std::optional<u32> return_label() const { return frames_.back().return_label; }

  [[noreturn]] void refuse(const std::string& why) const;

  Program& program;
  std::vector<Step> steps;
  std::vector<Register> registers;
  u32 labels = 0;
  Origin origin;

 private:
  struct Scope {
    std::unordered_map<std::string_view, Symbol> symbols;
    std::unordered_map<std::string_view, const Declaration*> ranges;  // %r<8>, by "%r".
  };

  struct Parsed {
    Body body;
    std::unordered_map<std::string_view, u32> writes;  // How often each name stands first in an instruction.
  };

  struct Frame {
    const Function* function;
    const Parsed* parsed;
    std::optional<u32> return_label;
    std::deque<Scope> scopes;
  };

  struct LateConstant {
    Operand operand;
    u64 offset;
  };

  const Parsed& parsed(const Function& function);
  void add_body(const Function& function, Scope parameters, std::optional<u32> return_label);
  void add_call(const Statement& call);
  void add_table_branch(const Statement& branch);
  void declare(const Declaration& declaration);
  Symbol declare_register(std::string_view name, Type type);
  Symbol place(const Declaration& variable);
  const Symbol* find_in(Scope& scope, std::string_view name);
  void fill(const Operand& constant, u64 value);

  const VariableAddresses& variables_;
  std::map<const Function*, Parsed> parsed_;
  std::deque<Frame> frames_;
  std::unordered_map<std::string_view, Symbol> module_symbols_;
  std::map<const Declaration*, Symbol> shared_symbols_;
  std::map<std::pair<u64, bool>, u32> constants_;
  std::vector<LateConstant> dynamic_addresses_;
  std::optional<Operand> carry_;
  u32 shared_end_ = 0;
  std::size_t statements_ = 0;
};

inline Operand as_destination(Operand operand) {
  operand.is_destination = true;
  return operand;
}

struct BasicBlock {
  u32 first = 0;  // Steps.
  u32 last = 0;
  std::vector<u32> predecessors;
  std::vector<u32> successors;
  bool falls_through = false;
};

std::vector<BasicBlock> find_blocks(const Builder& builder);

// The passes, in their order.
void order_blocks(Builder& builder);
void add_fused_twins(Builder& builder);
void hoist_constants(Builder& builder, std::vector<Step>& prologue);
void coalesce_copies(Builder& builder);
void allocate_registers(Builder& builder);

Program decode_kernel(const Syntax& syntax, const VariableAddresses& variables, const Kernel& kernel);

// How often each register is written.
std::vector<u32> count_writes(const Builder& builder);

// What the decoder itself needs of the families.
Handler integer_conversion(Type to, Type from);
std::optional<Operand> read_special_register(Builder& builder, const Term& name);

}  // namespace lb::ptx
