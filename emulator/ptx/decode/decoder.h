// Decodes one statement. Its family takes the modifiers that it knows, names each operand's type, and returns
// a handler. A modifier or operand that is left over is a refusal, so nothing is ever guessed.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "emulator/ptx/machine/instruction.h"

namespace lb::ptx {

struct Statement;
struct Term;
class Builder;

class Decoder {
 public:
  using Names = std::initializer_list<std::string_view>;

  Decoder(Builder& builder, const Statement& statement);

  std::string_view mnemonic() const;  // "cvt" of cvt.rn.f32.s32.
  int target() const;                 // 90 for sm_90a.

  // Modifiers, without their dots. Each call takes the first that matches, wherever it stands.
  bool has(std::string_view modifier) const;
  bool take(std::string_view modifier);
  int take_one_of(Names modifiers);  // Its index in the list, or -1.
  int need_one_of(Names modifiers);
  std::string_view take_starting(std::string_view prefix);  // Such as a shape, by "m64n". Empty if none.
  std::optional<Type> take_type();
  Type need_type();
  Type need_type(std::initializer_list<Type> legal);
  Space take_space();  // Also sets the instruction's. Generic if there is none.
  bool has_float_type() const;

  // Operands, counted as in the text. Each call appends to Instruction::operands, one for each element of a
  // {vector}. An operand has exactly the storage of `type`: the decoder converts constants, narrows or
  // extends a wider register, and gives `_` a register.
  int operand_count() const;
  int vector_size(int index) const;  // 1 for a scalar, and 2 for a|b.
  bool is_constant(int index) const;
  void destination(int index, Type type, int count = 1);
  void source(int index, Type type, int count = 1);
  void operands(Type result, std::initializer_list<Type> sources);  // destination(0), source(1), ...
  void destination_pair(int index, Type first);                     // a or a|p. It always appends two.
  void address(int index);  // [a+8], after take_space(). It appends one.
  s64 constant(int index);  // An integer known now. It appends nothing.
  void append_constant(u64 value, Type type);

  template <class Mode>
  void set_mode(const Mode& mode) {
    static_assert(sizeof mode <= sizeof instruction_.mode);
    __builtin_memcpy(&instruction_.mode, static_cast<const void*>(&mode), sizeof mode);
  }
  void set_meeting(Meeting meeting) { instruction_.meeting = meeting; }
  void set_taint(Taint taint) { instruction_.taint = taint; }

  // Throws a Refusal that quotes the statement, and gives its line.
  [[noreturn]] void refuse(const std::string& why) const;

  // For instructions that are unusual.
  const Term& term(int index);
  const std::optional<Term>& guard() const;
  void source(const Term& term, Type type);
  void destination(const Term& term, Type type);
  void append(const Operand& operand) { operands_.push_back(operand); }
  void address_pair(const Term& address, Space space);  // It appends the base, and then the displacement.
  void set_space(Space space) { instruction_.space = space; }
  void set_flow(Flow flow) { instruction_.flow = flow; }
  void mark_as_copy() { is_copy_ = true; }
  Builder& builder() { return builder_; }

  // Asks the families, and gives the builder the instruction.
  void decode();

 private:
  struct Extension {
    Operand from, to;
    Type type;
  };

  std::span<const Term> elements(int index, int count);
  Operand register_for(const Term& term, Type type) const;
  s32 append_base(const Term& address, Space space);
  void finish(Handler handler, bool computes_only);

  Builder& builder_;
  const Statement& statement_;
  std::vector<std::string_view> modifiers_;
  std::vector<Operand> operands_;
  std::vector<Extension> extensions_;
  Instruction instruction_;
  u64 operands_used_ = 0;
  bool is_copy_ = false;
};

// Each returns null, having taken nothing, if the statement is not of its family. They are asked in this
// order.
Handler decode_data_movement(Decoder& decoder);  // mov, selp, slct, cvta, prmt: of every type.
Handler decode_memory(Decoder& decoder);         // ld, st, atom, red: of every type.
Handler decode_collective(Decoder& decoder);
Handler decode_control(Decoder& decoder);
Handler decode_asynchronous(Decoder& decoder);  // With wgmma's fence, commit_group and wait_group.
Handler decode_integer(Decoder& decoder);       // What has no float type, cvt and set included.
Handler decode_math(Decoder& decoder);          // All else: floats, their conversions, and matrices.

// What atom, red and cp.reduce make of floats. `operation` is "add", "min" or "max". Null if there is none.
using Combine = u64 (*)(u64 old, u64 operand, bool in_global_memory);
Combine float_atomic(std::string_view operation, Type type);

}  // namespace lb::ptx
