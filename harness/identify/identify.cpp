#include "harness/identify/identify.h"

#include <algorithm>

#include "harness/base/stopwatch.h"
#include "harness/base/text.h"
#include "harness/draw/draw.h"
#include "harness/identify/identify_reading.h"
#include "harness/shrink/shrink.h"

namespace lastbit {
namespace {

constexpr int64_t kElementsAProbe = 1024;  // On average, unless the kernel takes only larger ones.
constexpr int64_t kFewestProbes = 24;

bool is_extent(const Param& param) { return param.kind == Param::Kind::extent; }

// Probes are small and made of whole tiles, since a kernel's tails and strides are beside the point.
Space probing_space(Space space, const Subject& subject) {
  const std::vector<Param>& params = space.op->params;
  const auto innermost = std::find_if(params.rbegin(), params.rend(), is_extent);
  space.user_kernel = true;
  space.layouts = Layouts::contiguous;
  for (std::size_t i = 0; i < params.size(); ++i) {
    if (!space.constraints[i].empty()) continue;
    if (params[i].user_kernel_default && subject.info().all_parameters)
      space.constraints[i] = ValueSet(params[i].fallback);
    if (!is_extent(params[i])) continue;
    const bool inner = &params[i] == &*innermost;
    std::set<Value> sizes = inner ? std::set<Value>{32, 128, 256} : std::set<Value>{1, 2, 3};
    for (const Value tile : params[i].edges) {
      if (!inner && tile <= 128) sizes.insert(tile);
    }
    std::vector<std::string> words;
    words.reserve(sizes.size());
    for (const Value size : sizes) words.push_back(std::to_string(size));
    space.constraints[i] = ValueSet(params[i], join(words, ","));
  }
  return space;
}

// One way to call the kernel, and what came of it.
class Trial {
 public:
  Trial(const Space& space, Subject& subject, const IdentifyOptions& options)
      : space_(probing_space(space, subject)),
        call_(space_.simplest()),
        guesser_(call_),
        subject_(&subject),
        options_(&options),
        strict_(first_guess(*space.op, guesser_)) {
    for (const Trait& trait : guesser_.traits()) {
      if (trait.index && space_.constraints[*trait.index].size() > 1)
        fail("identify finds {} for itself, and passes on one value at most", trait.param.name);
    }
    // The second round aims at the edges of what the first found, which may be another format.
    for (const int64_t goal : {(options.probes + 3) / 4, options.probes}) {
      probe_until(goal);
      if (probes_.empty()) return;
      strict_ = best_guess(guesser_, strict_, probes_);
    }
    for (const Observation& probe : probes_) {
      good_ += !probe.failure && guesser_.explains(loosened(guesser_, strict_), probe) ? 1 : 0;
    }
  }

  const Params& call() const { return call_; }
  double trouble() const { return 1 - static_cast<double>(good_) / static_cast<double>(attempts_); }

  Identification conclude(const Params& plain_call) const;

 private:
  // Mostly the smallest of a few draws.
  Space sized(Space space, Rng& rng) const {
    std::vector<ValueSet> smallest;
    double least = INFINITY;
    for (int tries = rng.one_in(8) ? 1 : 4; tries > 0; --tries) {
      std::vector<ValueSet> given = space.constraints;
      double elements = 1;
      for (std::size_t i = 0; i < given.size(); ++i) {
        if (!is_extent(space.op->params[i])) continue;
        const Value size = given[i][rng.below(std::min<int64_t>(given[i].size(), 8))];
        given[i] = ValueSet(size);
        elements *= size == 0 ? 1e9 : static_cast<double>(size);
      }
      Space narrow = space;
      narrow.constraints = given;
      // Extents that do not go together are left to the draw.
      if (space.op->fit && !narrow.clamp(call_)) continue;
      if (elements < least) std::tie(smallest, least) = std::tie(given, elements);
    }
    if (!smallest.empty()) space.constraints = smallest;
    return space;
  }

  Case next_case() {
    Rng rng(hash(options_->seed, attempts_));
    Space space = sized(space_, rng);
    const Params call = draw(space, options_->seed, attempts_).params;
    const Params aim = guesser_.apply(strict_, call).value_or(call);
    return with_same_bits(draw(space.pinned_to(aim), options_->seed, attempts_++), call);
  }

  void probe_until(int64_t goal) {
    const auto note = [](std::map<std::string, int64_t>& reasons, const std::string& reason) {
      constexpr std::size_t kMaxReasons = 4;
      ++reasons[reasons.size() < kMaxReasons || reasons.contains(reason) ? reason : "other reasons"];
    };
    const double patience = 2 * options_->check.timeout_seconds;
    while (std::ssize(probes_) < goal && attempts_ < 4 * goal && seconds_lost_ < patience &&
           (elements_ < goal * kElementsAProbe || std::ssize(probes_) < kFewestProbes)) {
      const Stopwatch watch;
      Observation probe = observe(next_case(), *subject_, options_->check);
      if (probe.ruined_process) seconds_lost_ += watch.seconds();
      if (probe.refusal) note(refusals_, *probe.refusal);
      if (probe.failure) note(failures_, *probe.failure);
      if (!probe.answered()) continue;
      elements_ += probe.test.shape().elements();
      probes_.push_back(std::move(probe));
    }
  }

  Observation shrunk(const Observation& probe, const Inquiry::Shows& shows) const;

  Space space_;
  Params call_;
  Guesser guesser_;
  Subject* subject_;
  const IdentifyOptions* options_;
  Guess strict_;  // The best guess that has no `otherwise` in it.
  std::vector<Observation> probes_;
  std::map<std::string, int64_t> refusals_;
  std::map<std::string, int64_t> failures_;
  int64_t attempts_ = 0;
  int64_t elements_ = 0;
  int64_t good_ = 0;
  double seconds_lost_ = 0;
};

Observation Trial::shrunk(const Observation& probe, const Inquiry::Shows& shows) const {
  constexpr double kShrinkSeconds = 5;
  Observation smallest = probe;
  shrink(
      probe.test, space_,
      [&](const Case& test) {
        Observation next = observe(test, *subject_, options_->check);
        if (!next.answered() || !shows(next)) return false;
        smallest = std::move(next);
        return true;
      },
      kShrinkSeconds);
  return smallest;
}

Identification Trial::conclude(const Params& plain_call) const {
  if (probes_.empty()) {
    const auto& reasons = failures_.empty() ? refusals_ : failures_;
    fail("{} answered none of {}. State what it takes with NAME=VALUES and --values. It says: {}",
         subject_->info().label(), counted(attempts_, "probe"), reasons.begin()->first);
  }
  const Inquiry inquiry{guesser_, probes_, [&](const Observation& probe, const Inquiry::Shows& shows) {
                          return shrunk(probe, shows);
                        }};
  Identification found = lastbit::conclude(inquiry, strict_, call_, plain_call);
  found.backend = subject_->info().label();
  found.refusals = refusals_;
  found.failures = failures_;
  return found;
}

// What a kernel can tell of a call without reading its parameters.
std::string tensors_of(Params params) {
  for (const Param& param : params.op().params) {
    if (is_extent(param)) params.set(param.name, 1000);
  }
  std::string all;
  for (const TensorSpec& spec : params.op().tensors(params))
    all += text("{} {} {};", spec.name, spec.format->name, spec.shape.describe());
  return all;
}

}  // namespace

Status Identification::status() const {
  return unexplained > 0 || !failures.empty() ? Status::finding : Status::passed;
}

Identification identify(const Space& space, Subject& subject, const IdentifyOptions& options) {
  if (space.op->probing) return identify_by_probing(space, subject, options);
  Trial best(space, subject, options);
  const Params plain_call = best.call();
  // A kernel that has a preset built in may need that preset's tensors, such as padded scales.
  std::set<std::string> tried{tensors_of(plain_call)};
  for (const Preset& preset : space.op->presets) {
    if (best.trouble() < 0.1) break;
    Space other = space;
    const Space of_preset(*space.op, preset.settings);
    for (std::size_t i = 0; i < other.constraints.size(); ++i) {
      if (!other.constraints[i].empty() || of_preset.constraints[i].empty()) continue;
      Params params = plain_call;
      params.set(i, of_preset.constraints[i][0]);
      if (tensors_of(params) != tensors_of(plain_call)) other.constraints[i] = of_preset.constraints[i];
    }
    other.user_kernel = true;
    const std::optional<Params> call = other.clamp(plain_call);
    if (!call || !tried.insert(tensors_of(*call)).second) continue;
    Trial trial(other, subject, options);
    if (trial.trouble() < best.trouble() - 0.1) best = std::move(trial);
  }
  return best.conclude(plain_call);
}

}  // namespace lastbit
