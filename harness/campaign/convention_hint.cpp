#include "harness/campaign/convention_hint.h"

#include <algorithm>
#include <mutex>

#include "harness/base/stopwatch.h"
#include "harness/base/text.h"
#include "harness/judge/arena.h"
#include "harness/shrink/bisect.h"

namespace lastbit {
namespace {

constexpr double kRetrySeconds = 60;

// Takes calls that name a guess's conventions, and makes them as they were made the first time.
class AsFirstCalled final : public Subject {
 public:
  AsFirstCalled(Subject& kernel, const Guesser& guesser, const Guess& guess, const Case& first)
      : kernel_(kernel), guesser_(guesser), first_(first), swaps_(guesser.swaps_nibbles(guess)) {}

  const SubjectInfo& info() const override { return kernel_.info(); }

  Outcome run(const Invocation& invocation, double timeout_seconds, const std::function<void(Arena)>& prepare,
              const std::function<void(Arena)>& collect) override {
    const Invocation original = plan_invocation(first_, Poison::ones);
    Invocation call = invocation;
    for (const Trait& trait : guesser_.traits()) {
      if (trait.index) call.arguments[*trait.index] = original.arguments[*trait.index];
    }
    for (std::size_t i = 0; i < call.tensors.size(); ++i) call.tensors[i].format = original.tensors[i].format;
    const auto swap = [&](Arena arena) {
      for (const Placement& place : call.tensors) {
        if (swaps_ && find_format(place.format)->storage_bits == 4)
          swap_nibbles(arena.subspan(place.begin, place.end - place.begin));
      }
    };
    return kernel_.run(
        call, timeout_seconds,
        [&](Arena arena) {
          prepare(arena);
          swap(arena);
        },
        [&](Arena arena) {
          swap(arena);
          collect(arena);
        });
  }

 private:
  Subject& kernel_;
  const Guesser& guesser_;
  const Case& first_;
  bool swaps_;
};

std::vector<Fact> remarks_on(const Evidence& evidence, int64_t cases_run) {
  const Guesser guesser(evidence.smallest.params);
  if (guesser.traits().empty()) return {};
  const auto failures_under = [&](const Guess& guess, const Case& test) {
    const std::optional<Case> reread = guesser.reread(guess, test);
    if (!reread) return std::vector<Failure>{{Failure::Kind::error}};
    AsFirstCalled subject(evidence.subject, guesser, guess, test);
    return check(*reread, subject, evidence.options).failures;
  };

  const Stopwatch watch;
  int64_t passed = 0;
  const auto retry = [&](const Guess& guess) -> Retrial {
    for (passed = 0; passed < cases_run && (passed == 0 || watch.seconds() < kRetrySeconds); ++passed) {
      Case test = evidence.source.make(passed);
      const std::vector<Failure> failures = failures_under(guess, test);
      if (failures.empty()) continue;
      if (!std::ranges::all_of(failures, may_be_convention)) return {};
      const Space space = evidence.source.shrink_space(test);
      constexpr int64_t kElements = 4096;
      test = bisected(std::move(test), failures.front(), space, kElements,
                      [&](const Case& part) { return !failures_under(guess, part).empty(); });
      return {false, observe(std::move(test), evidence.subject, evidence.options)};
    }
    return {true};
  };
  const std::string settings =
      other_conventions(guesser, observe(evidence.smallest, evidence.subject, evidence.options), retry);
  if (settings.empty()) return {};
  if (passed == cases_run)
    return {{"matches", text("this kernel matches `{}`, under which no case of this run fails", settings)}};
  return {{"maybe", text("under `{}`, this case and the first {} of {} pass. Check with that for the rest",
                         settings, with_commas(passed), with_commas(cases_run))}};
}

}  // namespace

bool may_be_convention(const Failure& failure) {
  return failure.kind == Failure::Kind::wrong_value || failure.kind == Failure::Kind::unwritten;
}

std::string other_conventions(const Guesser& guesser, Observation failing,
                              const std::function<Retrial(const Guess&)>& retry) {
  constexpr std::size_t kMaxRounds = 16;
  constexpr int64_t kMaxElements = 1 << 20;  // A search computes the reference hundreds of times.
  std::vector<Guess> options;
  for (const Trait& trait : guesser.traits()) {
    Guess& values = options.emplace_back(Guess{std::nullopt});
    values.insert(values.end(), trait.values.begin(), trait.values.end());
    if (trait.otherwise) values.push_back(trait.otherwise);
  }
  std::vector<Observation> probes;
  Guess guess = guesser.as_given();
  for (Retrial last{false, std::move(failing)}; !last.holds; last = retry(guess)) {
    if (!last.counterexample || !last.counterexample->answered() || last.counterexample->failure ||
        last.counterexample->test.shape().elements() > kMaxElements || probes.size() == kMaxRounds) {
      return "";
    }
    probes.push_back(std::move(*last.counterexample));
    const Guess next = guesser.search(guess, options, [&](const Guess& other, double enough) {
      return guesser.misfit(other, probes, enough);
    });
    if (next == guess || guesser.misfit(next, probes) > 0) return "";
    guess = next;
  }
  std::vector<std::string> settings;
  for (std::size_t i = 0; i < guess.size(); ++i) {
    if (guess[i]) settings.push_back(guesser.spell(i, *guess[i]));
  }
  return join(settings, " ");
}

CaseSource with_convention_remarks(CaseSource source) {
  struct State {
    std::mutex mutex;
    int64_t cases_made = 0;  // A timed run makes fewer than its count.
    std::map<std::string, std::vector<Fact>> by_subject;
  };
  const auto state = std::make_shared<State>();
  source.make = [state, make = std::move(source.make)](int64_t index) {
    {
      const std::scoped_lock lock(state->mutex);
      state->cases_made = std::max(state->cases_made, index + 1);
    }
    return make(index);
  };
  source.remarks = [state, earlier = std::move(source.remarks)](const Evidence& evidence) {
    std::vector<Fact> facts = earlier ? earlier(evidence) : std::vector<Fact>();
    if (!may_be_convention(evidence.failure)) return facts;
    // The answer is about the whole run, so all its findings share it.
    const auto [entry, is_new] = state->by_subject.try_emplace(evidence.subject.info().label());
    if (is_new) entry->second = remarks_on(evidence, state->cases_made);
    facts.insert(facts.begin(), entry->second.begin(), entry->second.end());
    return facts;
  };
  return source;
}

}  // namespace lastbit
