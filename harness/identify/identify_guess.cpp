#include "harness/identify/identify_guess.h"

#include <algorithm>

#include "harness/base/text.h"
#include "harness/judge/run_once.h"
#include "harness/model/space.h"

namespace lastbit {
namespace {

bool has(const std::vector<Value>& values, Value value) { return std::ranges::count(values, value) > 0; }

std::optional<Trait> trait_of(const Convention& convention, const Params& call,
                              const std::vector<Trait>& earlier) {
  const Op& op = call.op();
  const std::size_t index = op.index_of(convention.param);
  Trait trait{op.params[index], index};
  if (!convention.otherwise.empty()) trait.otherwise = trait.param.parse(convention.otherwise);
  const auto add = [&](Value value) {
    if (value != trait.otherwise && !has(trait.values, value)) trait.values.push_back(value);
  };
  for (const std::string& word : convention.values.empty() ? trait.param.choices : convention.values)
    add(trait.param.parse(word));
  if (trait.param.kind == Param::Kind::choice) {
    if (call.at(index) != trait.otherwise && !has(trait.values, call.at(index))) return std::nullopt;
    return trait;
  }
  add(call.at(index));
  for (const Preset& preset : op.presets) {
    if (const ValueSet given = Space(op, preset.settings).constraints[index]; !given.empty()) add(given[0]);
  }
  // Its default may follow another convention.
  for (const Trait& other : earlier) {
    for (const Value value : other.values) {
      Params params = call;
      params.set(*other.index, value);
      add(params.default_at(index));
    }
  }
  return trait;
}

Tensors relabelled(const Tensors& tensors, const TensorSpecs& specs) {
  Tensors result;
  for (const TensorSpec& spec : specs) {
    const auto old = tensors.find(spec.name);
    if (old == tensors.end()) continue;
    Tensor& tensor = result.emplace(spec.name, Tensor(*spec.format, spec.shape)).first->second;
    if (tensor.bytes().size() != old->second.bytes().size())
      throw std::logic_error(text("a convention changes the size of {}", spec.name));
    std::ranges::copy(old->second.bytes(), tensor.bytes().begin());
  }
  return result;
}

void swap_packed(Tensors& tensors) {
  for (auto& [name, tensor] : tensors) {
    if (tensor.format().storage_bits == 4) swap_nibbles(tensor.bytes());
  }
}

double misfit_of(const Reread& reread) {
  double shares = 0;
  for (const TensorSpec& spec : reread.judged) {
    const Tensor& got = reread.outputs.at(spec.name);
    const Expected& expected = reread.want[spec.name];
    if (got == expected.codes()) continue;
    double wrong = 0;
    got.for_each(
        [&](int64_t line, int64_t col) { wrong += expected.accepts(line, col, got.at(line, col)) ? 0 : 1; });
    shares += wrong / static_cast<double>(spec.shape.elements());
  }
  return shares > 0 ? 1 + shares : 0;
}

}  // namespace

void swap_nibbles(std::span<std::uint8_t> bytes) {
  for (std::uint8_t& byte : bytes) byte = std::rotl(byte, 4);
}

Case with_same_bits(const Case& test, const Params& params) {
  return {params,         relabelled(test.inputs, params.op().tensors(params)),
          test.layouts,   test.thread_order,
          test.zero_gaps, test.config};
}

bool Observation::lacks_scales() const {
  return std::ranges::any_of(
      test.specs(), [&](const TensorSpec& spec) { return spec.is_scale && omitted.contains(spec.name); });
}

Tensors completed(Tensors outputs, const std::set<std::string>& omitted, const Expectations& want) {
  for (const std::string& name : omitted) outputs.insert_or_assign(name, want[name].codes());
  return outputs;
}

Observation observe(Case test, Subject& subject, const CheckOptions& options) {
  Verdict verdict;
  // The other poison is NaN, which is what some conventions ask for.
  std::optional<Tensors> outputs = run_once(test, subject, options, Poison::large, verdict);
  Observation probe{std::move(test), std::move(outputs).value_or(Tensors()), verdict.omitted,
                    verdict.refusal};
  for (const Failure& failure : verdict.failures)
    probe.failure =
        failure.headline + (probe.answered() ? "" : ": " + split(failure.facts.front().text, '\n').front());
  probe.ruined_process = verdict.ruined_process;
  return probe;
}

bool Reread::accepts(const Element& element) const {
  const auto& [name, line, col] = element;
  return want[name].accepts(line, col, outputs.at(name).at(line, col));
}

std::optional<Element> Reread::first_wrong() const {
  std::optional<Element> first;
  for (const TensorSpec& spec : judged) {
    outputs.at(spec.name).for_each([&](int64_t line, int64_t col) {
      if (!first && !accepts({spec.name, line, col})) first = {spec.name, line, col};
    });
  }
  return first;
}

Guesser::Guesser(const Params& call) : op_(&call.op()) {
  for (const Convention& convention : op_->conventions) {
    if (auto trait = trait_of(convention, call, traits_)) traits_.push_back(std::move(*trait));
  }
  const auto is_packed = [](const TensorSpec& spec) { return spec.format->storage_bits == 4; };
  if (std::ranges::any_of(op_->tensors(call), is_packed)) {
    traits_.push_back(
        {choice("nibbles", {"low_first", "high_first"}, "which half of a byte holds the even column"),
         std::nullopt,
         {0, 1}});
  }
}

std::string Guesser::spell(std::size_t trait, Value value) const {
  return traits_[trait].param.name + "=" + traits_[trait].param.spell(value);
}

std::optional<Params> Guesser::apply(const Guess& guess, const Params& call) const {
  Params params = call;
  for (std::size_t i = 0; i < traits_.size(); ++i) {
    const Trait& trait = traits_[i];
    if (!trait.index) continue;
    const Value given = call.at(*trait.index);
    if (trait.param.kind == Param::Kind::choice && given != trait.otherwise && !has(trait.values, given))
      continue;
    if (guess[i]) {
      params.set(*trait.index, *guess[i]);
    } else if (trait.param.default_text && given == call.default_at(*trait.index)) {
      params.set(*trait.index, params.default_at(*trait.index));
    }
  }
  if (!op_->conflict_in(params).empty()) return std::nullopt;
  return params;
}

Value Guesser::value_of(const Guess& guess, std::size_t trait, const Params& call) const {
  return traits_[trait].index ? apply(guess, call).value().at(*traits_[trait].index)
                              : guess[trait].value_or(0);
}

bool Guesser::swaps_nibbles(const Guess& guess) const {
  return !traits_.empty() && !traits_.back().index && guess.back() == 1;
}

std::optional<Case> Guesser::reread(const Guess& guess, const Case& test) const {
  const std::optional<Params> params = apply(guess, test.params);
  if (!params) return std::nullopt;
  Case result = with_same_bits(test, *params);
  if (swaps_nibbles(guess)) swap_packed(result.inputs);
  return result;
}

std::optional<Reread> Guesser::reread(const Guess& guess, const Observation& probe) const {
  std::optional<Case> test = reread(guess, probe.test);
  if (!test) return std::nullopt;
  TensorSpecs specs = test->specs();
  Tensors outputs = relabelled(probe.outputs, specs);
  if (swaps_nibbles(guess)) swap_packed(outputs);
  Expectations want = expectations(test->call(probe.lacks_scales() ? nullptr : &outputs));
  outputs = completed(std::move(outputs), probe.omitted, want);
  std::erase_if(specs, [&](const TensorSpec& spec) {
    return !spec.is_written() || probe.omitted.contains(spec.name) || want[spec.name].must_be_untouched();
  });
  std::ranges::stable_partition(specs, &TensorSpec::is_scale);
  return Reread{std::move(*test), std::move(outputs), std::move(want), std::move(specs)};
}

bool Guesser::explains(const Guess& guess, const Observation& probe) const {
  const std::optional<Reread> read = reread(guess, probe);
  return read && !read->first_wrong();
}

double Guesser::misfit(const Guess& guess, const std::vector<Observation>& probes, double enough) const {
  double total = 0;
  for (const Observation& probe : probes) {
    if (total > enough) break;
    const std::optional<Reread> read = reread(guess, probe);
    total += read ? misfit_of(*read) : INFINITY;
  }
  return total;
}

Guess Guesser::search(const Guess& start, const std::vector<Guess>& options, const Cost& cost) const {
  Guess best = start;
  double least = INFINITY;
  std::set<Guess> tried;
  const auto attempt = [&](const Guess& guess) {
    double lateness = 0;
    for (std::size_t i = 0; i < guess.size(); ++i) {
      const auto position = std::ranges::find(options[i], guess[i]) - options[i].begin();
      if (position > 0) lateness += 1e-8 + 1e-10 * static_cast<double>(position);
    }
    if (lateness >= least || !tried.insert(guess).second) return false;
    const double total = lateness + cost(guess, least);
    if (total >= least) return false;
    std::tie(best, least) = std::tie(guess, total);
    return true;
  };
  const auto change = [&](const Guess& from, std::size_t trait) {
    bool improved = false;
    Guess guess = from;
    for (const std::optional<Value>& value : options[trait]) {
      guess[trait] = value;
      improved |= attempt(guess);
    }
    return improved;
  };

  attempt(start);
  for (const Preset& preset : op_->presets) {
    const Space space(*op_, preset.settings);
    Guess guess = start;
    for (std::size_t i = 0; i < traits_.size(); ++i) {
      if (!traits_[i].index || space.constraints[*traits_[i].index].empty()) continue;
      const Value value = space.constraints[*traits_[i].index][0];
      if (std::ranges::count(options[i], std::optional(value)) > 0) guess[i] = value;
    }
    attempt(guess);
  }
  for (bool improved = true; improved;) {
    improved = false;
    for (std::size_t i = 0; i < traits_.size(); ++i) improved |= change(best, i);
    // Two wrong values may hide each other, as a format and a scale rule do.
    for (std::size_t i = 0; i < traits_.size() && !improved && least >= 1; ++i) {
      Guess guess = best;
      for (const std::optional<Value>& value : options[i]) {
        guess[i] = value;
        for (std::size_t j = i + 1; j < traits_.size(); ++j) improved |= change(guess, j);
      }
    }
  }
  return best;
}

}  // namespace lastbit
