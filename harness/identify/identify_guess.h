// Guesses at a kernel's conventions, and how well each accounts for what the kernel returned.
#pragma once

#include <cmath>

#include "harness/judge/check.h"

namespace lastbit {

// A case as the kernel was given it, and the kernel's answer.
struct Observation {
  Case test;
  Tensors outputs = {};  // Empty if it gave none.
  std::set<std::string> omitted = {};
  std::optional<std::string> refusal = {};
  std::optional<std::string> failure = {};  // There may be outputs all the same.
  bool ruined_process = false;

  bool answered() const { return !outputs.empty(); }
  bool lacks_scales() const;
};

// With the reference's codes for the omitted ones, since an op's description may look at any output.
Tensors completed(Tensors outputs, const std::set<std::string>& omitted, const Expectations& want);

Observation observe(Case test, Subject& subject, const CheckOptions& options);

// One of the op's conventions, or the order of nibbles, which no parameter sets.
struct Trait {
  Param param;
  std::optional<std::size_t> index;  // Among the op's parameters.
  std::vector<Value> values = {};    // Without `otherwise`.
  std::optional<Value> otherwise = {};
};

// For each trait, the value that the kernel uses in place of the one that it was given, if any.
using Guess = std::vector<std::optional<Value>>;

// A probe, read as if the call had named a guess's conventions.
struct Reread {
  Case test;
  Tensors outputs;
  Expectations want;
  TensorSpecs judged;  // Scales first.

  bool accepts(const Element& element) const;
  std::optional<Element> first_wrong() const;
};

class Guesser {
 public:
  // The traits are those that apply to calls like this one.
  explicit Guesser(const Params& call);

  const std::vector<Trait>& traits() const { return traits_; }
  Guess as_given() const { return Guess(traits_.size()); }
  std::string spell(std::size_t trait, Value value) const;  // "rule=floor"

  // Nothing if the values cannot go together.
  std::optional<Params> apply(const Guess& guess, const Params& call) const;
  Value value_of(const Guess& guess, std::size_t trait, const Params& call) const;
  bool swaps_nibbles(const Guess& guess) const;
  std::optional<Case> reread(const Guess& guess, const Case& test) const;
  std::optional<Reread> reread(const Guess& guess, const Observation& probe) const;
  bool explains(const Guess& guess, const Observation& probe) const;

  // 0 if the guess explains every probe. Each other probe adds 1, and more the more of it is wrong. It stops
  // counting past `enough`.
  double misfit(const Guess& guess, const std::vector<Observation>& probes, double enough = INFINITY) const;

  // Descends from `start` or a preset to a guess of least cost, by changing one or two traits at a time to
  // one of their `options`. Of equals it takes the one with the earliest options.
  using Cost = std::function<double(const Guess&, double enough)>;
  Guess search(const Guess& start, const std::vector<Guess>& options, const Cost& cost) const;

 private:
  const Op* op_;
  std::vector<Trait> traits_;
};

// The same bits, under other parameters that give each tensor the same size.
Case with_same_bits(const Case& test, const Params& params);

void swap_nibbles(std::span<std::uint8_t> bytes);

}  // namespace lastbit
