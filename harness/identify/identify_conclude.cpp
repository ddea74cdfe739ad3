// From probes to an identification, whether a kernel answered them or they are parts of a dump.
#include <algorithm>

#include "harness/base/text.h"
#include "harness/identify/identify_reading.h"

namespace lastbit {
namespace {

std::vector<NearPreset> nearest_presets(const Inquiry& inquiry, const Params& call,
                                        const std::vector<Reading>& readings, const Guess& settled) {
  const Op& op = call.op();
  const Guesser& guesser = inquiry.guesser;
  std::vector<NearPreset> presets;
  std::vector<std::pair<int, int>>
      distances;  // Settings that are ruled out, and those that are only nearest.
  for (const Preset& preset : op.presets) {
    NearPreset& near = presets.emplace_back(NearPreset{preset.name});
    auto& [ruled_out, unmatched] = distances.emplace_back();
    for (const std::string& setting : preset.settings) {
      const auto [name, word] = split_setting(setting);
      const Value value = op.param(name).parse(word);
      const auto reading = std::ranges::find(readings, name, &Reading::name);
      const bool probed = reading != readings.end();
      if (probed && value == guesser.traits()[reading - readings.begin()].otherwise) continue;
      const bool listed =
          probed ? std::ranges::count(reading->values, op.param(name).spell(value)) > 0 : call[name] == value;
      const bool fits_none = probed && reading->kind == Reading::Kind::unmatched;
      if (!listed || fits_none) near.differences.push_back(setting);
      if (!listed) ++(fits_none ? unmatched : ruled_out);
    }
  }
  std::vector<NearPreset> nearest;
  for (std::size_t i = 0; i < presets.size(); ++i) {
    if (distances[i] != std::ranges::min(distances)) continue;
    for (const Observation& probe : inquiry.probes) {
      const std::optional<Reread> read = guesser.reread(settled, probe);
      const std::optional<Element> wrong = read ? read->first_wrong() : std::nullopt;
      for (const Deviation& deviation : op.presets[i].deviations) {
        if (wrong && deviation.explains(read->test.call(&read->outputs), *wrong))
          ++presets[i].known[deviation.text];
      }
    }
    nearest.push_back(presets[i]);
  }
  return nearest;
}

std::vector<Guess> strict_choices(const Guesser& guesser) {
  std::vector<Guess> choices;
  for (const Trait& trait : guesser.traits()) {
    Guess& values = choices.emplace_back(trait.values.begin(), trait.values.end());
    if (!trait.otherwise) values.insert(values.begin(), std::nullopt);
  }
  return choices;
}

}  // namespace

Guess first_guess(const Op& op, const Guesser& guesser) {
  Guess guess;
  for (const Guess& values : strict_choices(guesser)) guess.push_back(values.front());
  if (guess.empty()) fail("{} has no conventions to identify with these parameters", op.name);
  return guess;
}

Guess best_guess(const Guesser& guesser, const Guess& start, const std::vector<Observation>& probes) {
  // What passes at all comes first. Exact bits then decide among the guesses that pass.
  return guesser.search(start, strict_choices(guesser), [&](const Guess& guess, double enough) {
    const double weight = 0.2 / static_cast<double>(probes.size() + 1);
    const Guess loose = loosened(guesser, guess);
    const double misfit = guesser.misfit(loose, probes, enough);
    if (misfit > enough || loose == guess) return misfit;
    return misfit + weight * guesser.misfit(guess, probes, (enough - misfit) / weight);
  });
}

Identification conclude(const Inquiry& inquiry, const Guess& strict, const Params& call,
                        const Params& plain_call) {
  const Op& op = call.op();
  const Guesser& guesser = inquiry.guesser;
  const Guess settled = settle(inquiry, strict);
  Identification found{.op = op.name, .backend = "", .call = "", .probes = std::ssize(inquiry.probes)};
  for (std::size_t i = 0; i < settled.size(); ++i)
    found.readings.push_back(read_trait(inquiry, i, settled, strict));
  found.presets = nearest_presets(inquiry, call, found.readings, settled);

  const Params own = guesser.apply(settled, call).value();
  std::vector<std::string> words;
  for (const Param& param : op.params) {
    if (param.kind == Param::Kind::extent) continue;
    const auto reading = std::ranges::find(found.readings, param.name, &Reading::name);
    if (reading == found.readings.end()) words.push_back(param.name + "=" + call.spell(param.name));
    // An added option that nobody uses is not worth the typing.
    if (param.is_added && own[param.name] == param.fallback && plain_call[param.name] == param.fallback)
      continue;
    const bool told = reading != found.readings.end() && reading->kind == Reading::Kind::told;
    const bool moot = reading != found.readings.end() && reading->telling == 0;
    if (told || (!moot && own[param.name] != plain_call[param.name])) {
      found.settings.push_back(param.name + "=" + own.spell(param.name));
    } else if (plain_call[param.name] != param.user_kernel_default.value_or(
                                             plain_call.default_at(plain_call.op().index_of(param.name)))) {
      found.settings.push_back(param.name + "=" + plain_call.spell(param.name));
    }
  }
  found.call = join(words, " ");

  const Observation* example = nullptr;
  for (const Observation& probe : inquiry.probes) {
    found.omitted.insert(probe.omitted.begin(), probe.omitted.end());
    const std::optional<Reread> read = guesser.reread(settled, probe);
    if (read && read->first_wrong() && found.unexplained++ == 0) example = &probe;
  }
  if (example != nullptr) found.unexplained_example = unexplained_witness(inquiry, settled, *example);
  return found;
}

}  // namespace lastbit
