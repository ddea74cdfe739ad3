// A user's op as text: all that a worker or a reader of its saved cases needs. Its reference is not here.
#pragma once

#include <string>
#include <vector>

namespace lastbit {

struct Op;

struct Definition {
  struct Parameter {
    std::string name;
    std::vector<std::string> values;  // As Python spells them.
    bool operator==(const Parameter&) const = default;
  };
  struct Operand {
    std::string name;
    std::string spec;  // "bf16[M, 2*N]"
    bool operator==(const Operand&) const = default;
  };

  std::string name;
  std::vector<std::string> extents = {};  // Outermost first.
  std::vector<Parameter> parameters = {};
  std::vector<Operand> inputs = {};
  std::vector<Operand> weights = {};  // Further inputs, which a kernel takes by name.
  std::vector<Operand> returns = {};  // One that has an input's name is updated in place.

  bool operator==(const Definition&) const = default;
};

// Its parameters and tensors. Its `expect` throws. Throws if the definition is not sound.
Op op_without_reference(const Definition& definition);

// The same, kept for as long as the process lives, so that cases may point to it. Equal definitions get one.
const Op& lasting_op(const Definition& definition);

}  // namespace lastbit
