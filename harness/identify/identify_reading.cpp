#include "harness/identify/identify_reading.h"

#include <algorithm>

#include "harness/base/text.h"

namespace lastbit {
namespace {

enum class Side { abstains, own, rival, neither };

// What most of the elements say on which two guesses differ, and the first that says so.
struct Vote {
  Side side = Side::abstains;
  Element element = {};
};

Vote vote_of(const Reread& own, const Reread& rival) {
  std::array<int64_t, 4> counts{};
  std::array<Element, 4> firsts{};
  bool scale_is_wrong = false;
  for (const TensorSpec& spec : own.judged) {
    // Data under a disputed or a wrong scale says nothing of its own.
    if (!spec.is_scale && (scale_is_wrong || std::ranges::max(counts) > 0)) break;
    const Expected& ours = own.want[spec.name];
    const Expected& theirs = rival.want[spec.name];
    const Tensor& got = own.outputs.at(spec.name);
    const Tensor& got_by_rival = rival.outputs.at(spec.name);
    got.for_each([&](int64_t line, int64_t col) {
      const bool fits = ours.accepts(line, col, got.at(line, col));
      const bool fits_rival = theirs.accepts(line, col, got_by_rival.at(line, col));
      scale_is_wrong |= spec.is_scale && !fits;
      if (fits == fits_rival && (fits || theirs.accepts(line, col, ours.codes().at(line, col)))) return;
      const auto side = static_cast<int>(fits ? Side::own : fits_rival ? Side::rival : Side::neither);
      if (counts[side]++ == 0) firsts[side] = {spec.name, line, col};
    });
  }
  const auto side = std::ranges::max_element(counts) - counts.begin();
  return {static_cast<Side>(side), firsts[side]};
}

// Two guesses that differ on one trait.
struct Duel {
  Guess own;
  Guess rival;
  std::vector<Side> sides = {};  // By probe.

  int64_t wins() const { return std::ranges::count(sides, Side::own); }
  int64_t votes() const { return std::ssize(sides) - std::ranges::count(sides, Side::abstains); }
  // A bug beside the conventions may spoil a minority of the votes.
  bool is_won() const { return wins() > 0 && 4 * wins() >= 3 * votes(); }
};

// Against each other value of the trait that can go with the rest of `own`.
std::vector<Duel> duels_of(const Inquiry& inquiry, std::size_t trait, const Guess& own) {
  const Guesser& guesser = inquiry.guesser;
  const Params& call = inquiry.probes.front().test.params;
  std::vector<Duel> duels;
  for (const Value value : guesser.traits()[trait].values) {
    Guess rival = own;
    rival[trait] = value;
    if (value != guesser.value_of(own, trait, call) && guesser.apply(rival, call))
      duels.push_back({own, rival});
  }
  for (std::size_t i = 0; i < inquiry.probes.size() && !duels.empty(); ++i) {
    const std::optional<Reread> ours = guesser.reread(own, inquiry.probes[i]);
    for (Duel& duel : duels) {
      const std::optional<Reread> theirs = guesser.reread(duel.rival, inquiry.probes[i]);
      duel.sides.push_back(ours && theirs ? vote_of(*ours, *theirs).side : Side::abstains);
    }
  }
  return duels;
}

Vote vote_in(const Guesser& guesser, const Duel& duel, const Observation& probe) {
  const std::optional<Reread> own = guesser.reread(duel.own, probe);
  const std::optional<Reread> rival = guesser.reread(duel.rival, probe);
  return own && rival ? vote_of(*own, *rival) : Vote{};
}

Contrast contrast(const Reread& own, const Reread& other, const Element& element, std::string setting) {
  return {describe_element(own.outputs, element), std::move(setting),
          other.want[element.tensor].describe(element.line, element.col)};
}

// Takes the duels that the witness stands for out of `duels`. It shows them won, or else not won.
Witness take_witness(const Inquiry& inquiry, std::size_t trait, std::vector<Duel>& duels, bool won) {
  const Guesser& guesser = inquiry.guesser;
  const auto counts = [&](Side side) { return side != Side::abstains && (side == Side::own) == won; };
  const auto merit = [&](std::size_t i) {
    return std::pair(std::ranges::count_if(duels, [&](const Duel& duel) { return counts(duel.sides[i]); }),
                     -inquiry.probes[i].test.shape().elements());
  };
  std::size_t best = 0;
  for (std::size_t i = 1; i < inquiry.probes.size(); ++i) best = merit(i) > merit(best) ? i : best;
  const auto taken =
      std::ranges::stable_partition(duels, [&](const Duel& duel) { return !counts(duel.sides[best]); });
  const std::vector<Duel> shown(taken.begin(), taken.end());
  duels.erase(taken.begin(), taken.end());

  const bool clean = guesser.explains(shown.front().own, inquiry.probes[best]);
  const Observation probe = inquiry.shrunk(inquiry.probes[best], [&](const Observation& next) {
    return (!clean || guesser.explains(shown.front().own, next)) &&
           std::ranges::all_of(shown, [&](const Duel& duel) {
             return vote_in(guesser, duel, next).side == duel.sides[best];
           });
  });
  Witness witness{*guesser.reread(shown.front().own, probe.test), {}};
  for (const Duel& duel : shown) {
    const Reread own = *guesser.reread(duel.own, probe);
    const Reread rival = *guesser.reread(duel.rival, probe);
    const Element element = vote_of(own, rival).element;
    const auto add = [&](const Guess& guess, const Reread& read) {
      const Value value = guesser.value_of(guess, trait, probe.test.params);
      witness.contrasts.push_back(contrast(own, read, element, guesser.spell(trait, value)));
    };
    if (!won && &duel == &shown.front()) add(duel.own, own);
    add(duel.rival, rival);
    // The order of nibbles changes what was returned, and not what is expected.
    if (guesser.swaps_nibbles(duel.own) != guesser.swaps_nibbles(duel.rival) && !rival.accepts(element) &&
        rival.want[element.tensor].codes() == own.want[element.tensor].codes()) {
      witness.contrasts.back().expected = "it in the other half of the byte";
    }
  }
  return witness;
}

// Whether `loose` accepts more than `strict` on any probe, whatever the kernel returned.
bool is_looser(const Inquiry& inquiry, const Guess& loose, const Guess& strict) {
  return std::ranges::any_of(inquiry.probes, [&](const Observation& probe) {
    const std::optional<Reread> wide = inquiry.guesser.reread(loose, probe);
    const std::optional<Reread> narrow = inquiry.guesser.reread(strict, probe);
    return wide && narrow && std::ranges::any_of(wide->judged, [&](const TensorSpec& spec) {
             const Expected& one = wide->want[spec.name];
             const Expected& other = narrow->want[spec.name];
             return one.count_open() != other.count_open() || one.count_pinned() != other.count_pinned();
           });
  });
}

// The probes that `loose` explains and `strict` does not, as a duel that `loose` wins.
Duel looseness_duel(const Inquiry& inquiry, const Guess& loose, const Guess& strict) {
  Duel duel{loose, strict};
  for (const Observation& probe : inquiry.probes) {
    const bool needed = !inquiry.guesser.explains(strict, probe) && inquiry.guesser.explains(loose, probe);
    duel.sides.push_back(needed ? vote_in(inquiry.guesser, duel, probe).side : Side::abstains);
  }
  return duel;
}

}  // namespace

Guess loosened(const Guesser& guesser, Guess strict) {
  for (std::size_t i = 0; i < strict.size(); ++i) {
    if (guesser.traits()[i].otherwise) strict[i] = guesser.traits()[i].otherwise;
  }
  return strict;
}

Guess settle(const Inquiry& inquiry, const Guess& strict) {
  Guess settled = loosened(inquiry.guesser, strict);
  for (std::size_t i = 0; i < strict.size(); ++i) {
    if (settled[i] == strict[i]) continue;
    Guess tighter = settled;
    tighter[i] = strict[i];
    const auto is_clearly_told = [&] {
      const std::vector<Duel> duels = duels_of(inquiry, i, tighter);
      return !duels.empty() && std::ranges::all_of(duels, &Duel::is_won);
    };
    if (looseness_duel(inquiry, settled, tighter).wins() == 0 || is_clearly_told()) settled = tighter;
  }
  return settled;
}

Reading read_trait(const Inquiry& inquiry, std::size_t trait, const Guess& settled, const Guess& strict) {
  const Guesser& guesser = inquiry.guesser;
  const Trait& along = guesser.traits()[trait];
  const Value value = guesser.value_of(settled, trait, inquiry.probes.front().test.params);
  Reading reading{.name = along.param.name, .help = along.param.help, .values = {along.param.spell(value)}};

  std::vector<Duel> duels;
  if (value == along.otherwise) {
    Guess tighter = settled;
    for (const Value other : along.values) {
      tighter[trait] = other;
      duels.push_back(looseness_duel(inquiry, settled, tighter));
    }
  } else {
    duels = duels_of(inquiry, trait, settled);
  }
  const auto is_tied = [](const Duel& duel) { return duel.votes() == 0; };
  // What an error budget hides may still show in the exact bits, if nearly all of them agree.
  if (!along.otherwise && settled != strict && std::ranges::any_of(duels, is_tied)) {
    const std::vector<Duel> sharper = duels_of(inquiry, trait, strict);
    for (std::size_t i = 0; i < duels.size(); ++i) {
      const Duel& sharp = sharper.at(i);
      if (is_tied(duels[i]) && sharp.wins() >= 5 && 10 * sharp.wins() >= 9 * sharp.votes()) duels[i] = sharp;
    }
  }
  for (const Duel& duel : duels) {
    if (is_tied(duel)) reading.values.push_back(along.param.spell(*duel.rival[trait]));
  }
  std::erase_if(duels, is_tied);
  if (along.otherwise && duels.empty()) {
    Guess loose = settled;
    loose[trait] = along.otherwise;
    if (!is_looser(inquiry, loose, settled)) reading.values.push_back(along.param.spell(*along.otherwise));
  }

  for (std::size_t i = 0; i < inquiry.probes.size(); ++i) {
    const auto any = [&](Side side) {
      return std::ranges::any_of(duels, [&](const Duel& duel) { return duel.sides[i] == side; });
    };
    const bool dissents = any(Side::rival) || any(Side::neither);
    reading.telling += dissents || any(Side::own) ? 1 : 0;
    reading.agreeing += !dissents && any(Side::own) ? 1 : 0;
  }
  if (!std::ranges::all_of(duels, &Duel::is_won)) {
    reading.kind = Reading::Kind::unmatched;
    std::erase_if(duels, [](const Duel& duel) { return duel.is_won(); });
    reading.witnesses.push_back(take_witness(inquiry, trait, duels, false));
    return reading;
  }
  if (reading.values.size() > 1) reading.kind = Reading::Kind::open;
  while (!duels.empty()) reading.witnesses.push_back(take_witness(inquiry, trait, duels, true));
  return reading;
}

Witness unexplained_witness(const Inquiry& inquiry, const Guess& guess, const Observation& probe) {
  const Guesser& guesser = inquiry.guesser;
  const Observation smallest = inquiry.shrunk(probe, [&](const Observation& next) {
    return guesser.apply(guess, next.test.params) && !guesser.explains(guess, next);
  });
  const Reread read = guesser.reread(guess, smallest).value();
  return {read.test, {contrast(read, read, read.first_wrong().value(), "the reference")}};
}

}  // namespace lastbit
