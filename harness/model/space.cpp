#include "harness/model/space.h"

#include <algorithm>
#include <bit>
#include <regex>

#include "harness/base/text.h"

namespace lastbit {
namespace {

constexpr int64_t kMaxCombinations = 100'000;

const Preset& find_preset(const Op& op, std::string_view name) {
  const auto found = std::ranges::find(op.presets, name, &Preset::name);
  if (found != op.presets.end()) return *found;
  if (op.presets.empty()) fail("{} has no presets", op.name);
  fail("{} has no preset '{}'. Its presets: {}", op.name, name, join(names_of(op.presets)));
}

// The runs in `words` that can be read as one number with thousands separators.
std::vector<std::string> grouped_numbers(const std::string& words) {
  if (words.find(',') == std::string::npos) return {};
  static const std::regex grouped(R"((?:^|[,:]|\.\.)([1-9]\d{0,2}(?:,\d{3}){1,5})(?=$|[,:]|\.\.))");
  return {std::sregex_token_iterator(words.begin(), words.end(), grouped, 1), {}};
}

std::string without_commas(std::string number) {
  std::erase(number, ',');
  return number;
}

[[noreturn]] void fail_separators(std::string_view name, const std::string& number) {
  fail("{} has {}, which is the list {}. For one number write {}, and for a list use another order", name,
       number, join(split(number, ','), " and "), without_commas(number));
}

// The extent that the setting NAME=`words` ties the parameter to, if it is such a setting.
std::optional<std::size_t> tie_in(const Op& op, std::size_t index, const std::string& words) {
  const auto other = op.find(words);
  if (!other || op.params[index].kind != Param::Kind::extent) return std::nullopt;
  if (op.params[*other].kind != Param::Kind::extent)
    fail("{} can be tied only to another extent, and {} is not one", op.params[index].name, words);
  return other;
}

// Leads each tie to the end of its chain.
void shorten_ties(const Op& op, std::map<std::size_t, std::size_t>& ties) {
  for (auto& [follower, leader] : ties) {
    for (std::size_t steps = 0; ties.contains(leader); ++steps) {
      if (steps == ties.size()) fail("{} is tied to itself", op.params[leader].name);
      leader = ties.at(leader);
    }
  }
}

// As Space::fitted, but a value that was given is to be taken or refused as it is.
Params completed(const Space& space, const Params& params) {
  Params fitted = space.fitted(params);
  for (std::size_t i = 0; i < space.constraints.size(); ++i) {
    if (!space.constraints[i].empty()) fitted.set(i, params.at(i));
  }
  return fitted;
}

}  // namespace

// Of lists that were meant, hardly any spell a multiple of 512 and end in no power of two, as 8,192 does.
void refuse_separators(std::string_view setting) {
  const auto [name, words] = split_setting(setting);
  for (const std::string& number : grouped_numbers(words)) {
    const std::uint64_t whole = std::stoull(without_commas(number));
    if (whole % 512 == 0 && !std::has_single_bit(whole % 1000)) fail_separators(name, number);
  }
}

ValueSet::ValueSet(const Param& param, std::string_view words) {
  // No list has a member such as 096.
  for (const std::string& number : grouped_numbers(std::string(words))) {
    if (number.find(",0") != std::string::npos) fail_separators(param.name, number);
  }
  const bool takes_ranges = param.kind == Param::Kind::extent || param.kind == Param::Kind::integer;
  for (const std::string& word : split(words, ',')) {
    const std::size_t dots = word.find("..");
    if (dots == std::string::npos || !takes_ranges) {
      ranges_.push_back({param.parse(word), 1, 1});
      continue;
    }
    const std::vector<std::string> rest = split(word.substr(dots + 2), ':');
    const Value first = param.parse(word.substr(0, dots));
    const Value last = param.parse(rest[0]);
    const Value step = rest.size() == 2 ? extent("", {}, "").try_parse(rest[1]).value_or(0) : 1;
    if (last < first || step == 0 || rest.size() > 2) {
      fail("{}={} is not a range. Write FIRST..LAST or FIRST..LAST:STEP, rising", param.name, word);
    }
    ranges_.push_back({first, step, (last - first) / step + 1});
  }
}

int64_t ValueSet::size() const {
  int64_t total = 0;
  for (const Range& range : ranges_) total += range.count;
  return total;
}

Value ValueSet::operator[](int64_t position) const {
  for (const Range& range : ranges_) {
    if (position < range.count) return range.first + position * range.step;
    position -= range.count;
  }
  throw std::out_of_range("past the end of a set of values");
}

Value ValueSet::at_or_below(Value value) const {
  Value best = std::ranges::min(ranges_, {}, &Range::first).first;
  for (const Range& range : ranges_) {
    if (range.first > value) continue;
    const int64_t steps =
        range.count == 1 ? 0 : std::min((value - range.first) / range.step, range.count - 1);
    best = std::max(best, range.first + steps * range.step);
  }
  return best;
}

std::optional<Value> ValueSet::at_or_above(Value value) const {
  std::optional<Value> best;
  for (const Range& range : ranges_) {
    const int64_t steps = ceil_div(std::max<Value>(value - range.first, 0), range.step);
    if (steps < range.count) best = std::min(best.value_or(INT64_MAX), range.first + steps * range.step);
  }
  return best;
}

std::pair<std::string, std::string> split_setting(std::string_view setting) {
  const std::size_t equals = setting.find('=');
  if (equals == std::string_view::npos) fail("'{}' is not of the form NAME=VALUE", setting);
  return {std::string(setting.substr(0, equals)), std::string(setting.substr(equals + 1))};
}

const Op& op_for_settings(const Op& op, const std::vector<std::string>& settings) {
  std::vector<std::string> names(settings.size());
  std::ranges::transform(settings, names.begin(),
                         [](const std::string& word) { return split_setting(word).first; });
  return op.taking(names);
}

Space::Space(const Op& of, const std::vector<std::string>& settings)
    : op(&op_for_settings(of, settings)), constraints(op->params.size()) {
  for (const std::string& setting : settings) {
    const auto [name, words] = split_setting(setting);
    if (name == "preset") {
      if (preset != nullptr) fail("preset is given twice, and a run takes one");
      preset = &find_preset(*op, words);
      continue;
    }
    const std::size_t index = op->index_of(name);
    if (!constraints[index].empty() || ties.contains(index))
      fail("{0} is given twice. Write a list as {0}=A,B", name);
    if (const auto leader = tie_in(*op, index, words)) {
      ties[index] = *leader;
    } else {
      constraints[index] = ValueSet(op->params[index], words);
    }
  }
  shorten_ties(*op, ties);
  if (preset == nullptr) return;
  const Space from_preset(*op, preset->settings);
  for (std::size_t i = 0; i < constraints.size(); ++i) {
    if (constraints[i].empty()) constraints[i] = from_preset.constraints[i];
  }
}

bool Space::is_free(std::size_t index) const {
  return constraints[index].empty() && !ties.contains(index) &&
         (takes_additions || !op->params[index].is_added) &&
         (!user_kernel || op->definition || op->params[index].kind == Param::Kind::extent);
}

int64_t Space::choice_count(std::size_t index) const {
  const Param& param = op->params[index];
  return static_cast<int64_t>(param.choices.size() - (takes_additions ? 0 : param.added_choices));
}

int64_t Space::param_count() const {
  return std::ssize(op->params) - (takes_additions ? 0 : std::ranges::count_if(op->params, &Param::is_added));
}

Value Space::default_at(const Params& params, std::size_t index) const {
  const std::optional<Value>& special = op->params[index].user_kernel_default;
  return user_kernel && special ? *special : params.default_at(index);
}

std::optional<Params> Space::clamp(Params params) const {
  for (std::size_t i = 0; i < constraints.size(); ++i) {
    if (!is_free(i) || (op->params[i].added_choices > 0 && params.at(i) >= choice_count(i)))
      params.set(i,
                 constraints[i].empty() ? default_at(params, i) : constraints[i].at_or_below(params.at(i)));
  }
  params = fitted(std::move(params));
  if (!obstacle(params).empty()) return std::nullopt;
  return params;
}

Space Space::pinned_to(const Params& params) const {
  Space pinned = *this;
  for (std::size_t i = 0; i < constraints.size(); ++i) {
    if (op->params[i].kind != Param::Kind::extent) pinned.constraints[i] = ValueSet(params.at(i));
  }
  return pinned;
}

std::vector<Params> Space::combinations() const {
  std::vector<Params> all{Params(*op)};
  for (std::size_t i = 0; i < constraints.size(); ++i) {
    if (constraints[i].size() > kMaxCombinations / std::ssize(all)) {
      fail("the values given make more than {} combinations", with_commas(kMaxCombinations));
    }
    std::vector<Params> extended;
    for (Params& params : all) {
      for (int64_t position = 0; position < std::max<int64_t>(constraints[i].size(), 1); ++position) {
        params.set(i, constraints[i].empty() ? default_at(params, i) : constraints[i][position]);
        extended.push_back(params);
      }
    }
    all = std::move(extended);
  }
  for (Params& params : all) params = completed(*this, params);
  const std::string first_conflict = obstacle(all.front());
  std::erase_if(all, [&](const Params& params) { return !obstacle(params).empty(); });
  if (all.empty()) fail("{}: {}", op->name, first_conflict);
  return all;
}

Params Space::simplest() const {
  for (const Params& example : examples) {
    if (const auto params = clamp(example)) return *params;
  }
  // The first attempt takes first values and defaults. Later ones try others at random.
  constexpr int kAttempts = 4096;
  Rng rng(0);
  std::string first_conflict;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Params params(*op);
    for (std::size_t i = 0; i < constraints.size(); ++i) {
      const int64_t choices = choice_count(i);
      if (!constraints[i].empty()) {
        params.set(i, constraints[i][attempt == 0 ? 0 : rng.below(constraints[i].size())]);
      } else {
        const bool vary = attempt > kAttempts / 2 && is_free(i) && choices > 0;
        params.set(i, vary ? rng.below(choices) : default_at(params, i));
      }
    }
    if (Params near = fitted(params); obstacle(near).empty()) return near;
    if (attempt == 0) first_conflict = obstacle(completed(*this, params));
  }
  if (const std::vector<Params> found = search_for_calls(*this); !found.empty()) return found.front();
  fail("{}: {}", op->name, first_conflict);
}

}  // namespace lastbit
