// Lays a case out in memory with guards and poison, and reads the outcome back.
#pragma once

#include "harness/model/case.h"
#include "harness/worker/subject.h"

namespace lastbit {

// Every case runs once with each poison. Between them they differ in every nibble, so no output can pass by
// being left alone. Around an input they are NaN and M, so neither a sum nor a maximum can hide a stray read.
enum class Poison { ones, large };
inline constexpr Poison kPoisons[] = {Poison::ones, Poison::large};

// What an element of an output holds before the call.
Code poison_code(const Format& format, Poison poison);

// What an output holds before the call, unless that is poison: itself as an input, or the bits of the input
// that it is in place of.
std::optional<Tensor> held_before(const Case& test, const TensorSpec& output);

std::vector<Argument> arguments_of(const Params& params);

Invocation plan_invocation(const Case& test, Poison poison);

void write_arena(const Case& test, const Invocation& invocation, Poison poison, Arena arena);

struct Damage {
  std::string tensor;
  bool inside;  // An input's own elements, and not the bytes around a tensor.
  std::string where;
};

struct ArenaContents {
  Tensors outputs;
  std::vector<Damage> damage;  // The first of each tensor.
};

ArenaContents read_arena(const Case& test, const Invocation& invocation, Poison poison, Arena arena);

// Copies between a tensor and its place in an arena.
Tensor read_tensor(const TensorSpec& spec, const Placement& place, Arena arena);
void write_tensor(const Tensor& tensor, const Placement& place, Arena arena);

}  // namespace lastbit
