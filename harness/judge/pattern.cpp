#include "harness/judge/pattern.h"

#include <algorithm>
#include <cmath>

#include "harness/base/text.h"
#include "harness/judge/wrong_map.h"

namespace lastbit {
namespace {

struct Place {
  const char* words;
  bool (*holds)(const TensorSpec& spec, int64_t line, int64_t col);
};

// The first that fits is reported.
constexpr std::array kPlaceList = std::to_array<Place>({
    {"only the last, short block",
     [](const TensorSpec& spec, int64_t line, int64_t col) {
       return spec.in_short_block && spec.in_short_block(line % spec.shape.rows, col);
     }},
    {"only the last column",
     [](const TensorSpec& spec, int64_t, int64_t col) { return col == spec.shape.cols - 1; }},
    {"only the columns after the last multiple of 8",
     [](const TensorSpec& spec, int64_t, int64_t col) { return col >= spec.shape.cols / 8 * 8; }},
    {"only the last row",
     [](const TensorSpec& spec, int64_t line, int64_t) { return line == spec.shape.lines() - 1; }},
    {"only the first column", [](const TensorSpec&, int64_t, int64_t col) { return col == 0; }},
    {"only odd columns", [](const TensorSpec&, int64_t, int64_t col) { return col % 2 == 1; }},
    {"only even columns", [](const TensorSpec&, int64_t, int64_t col) { return col % 2 == 0; }},
    {"never the first row", [](const TensorSpec&, int64_t line, int64_t) { return line > 0; }},
});

// The first of those that fit the most wrong elements is reported. The order is that of manners_of().
constexpr std::array kMannerWords{"was never written",       "is NaN",          "should be NaN",
                                  "has only its sign wrong", "is one too high", "is one too low",
                                  "is one code off",         "is zero"};
constexpr std::size_t kIsNan = 1;

auto manners_of(const Format& format, Code expected, Code actual, bool unwritten) {
  // Of the magnitude over the expected one, if the codes are neighbours. Else 0.
  const int64_t excess = severity_of(format, expected, actual) == Severity::near
                             ? std::abs(ordinal(format, actual)) - std::abs(ordinal(format, expected))
                             : 0;
  return std::array{unwritten,
                    is_nan(format, actual) && !unwritten,
                    is_nan(format, expected),
                    (expected ^ actual) == format.sign_bit(),
                    excess > 0,
                    excess < 0,
                    excess != 0,
                    decode(format, actual) == 0};
}

// The share of a tensor's elements that lie in a place, from an even sample that includes the ends.
double share(const Place& place, const TensorSpec& spec) {
  constexpr int64_t kSamples = 33;
  const int64_t lines = std::min(spec.shape.lines(), kSamples);
  const int64_t cols = std::min(spec.shape.cols, 4 * kSamples);
  const auto spread = [](int64_t i, int64_t samples, int64_t extent) {
    return samples == 1 ? 0 : i * (extent - 1) / (samples - 1);
  };
  int64_t inside = 0;
  for (int64_t i = 0; i < lines; ++i) {
    for (int64_t j = 0; j < cols; ++j) {
      inside +=
          place.holds(spec, spread(i, lines, spec.shape.lines()), spread(j, cols, spec.shape.cols)) ? 1 : 0;
    }
  }
  return static_cast<double>(std::max<int64_t>(inside, 1)) / static_cast<double>(lines * cols);
}

}  // namespace

Pattern::Pattern(const TensorSpec& spec)
    : noun_(spec.is_scale ? "scale" : "element"), cases_(1), total_(spec.shape.elements()) {
  static_assert(kPlaceList.size() == kPlaces && kMannerWords.size() == kManners);
}

Severity severity_of(const Format& format, Code expected, Code actual) {
  if (is_nan(format, expected) || is_nan(format, actual)) return Severity::nan;
  return std::abs(ordinal(format, actual) - ordinal(format, expected)) <= 1 ? Severity::near : Severity::far;
}

void Pattern::add(const TensorSpec& spec, const WrongElement& element, Severity severity, bool is_tie) {
  const auto [line, col, expected, actual] = element;
  ++wrong_;
  ties_ += is_tie ? 1 : 0;
  balance_ += hash(0, expected) - hash(0, actual);
  for (std::size_t i = 0; i < kPlaces; ++i)
    wrong_in_place_[i] += kPlaceList[i].holds(spec, line, col) ? 1 : 0;
  const auto manners = manners_of(*spec.format, expected, actual, severity == Severity::unwritten);
  for (std::size_t i = 0; i < kManners; ++i) wrong_in_manner_[i] += manners[i] ? 1 : 0;
}

void Pattern::add_outline(const Outline& outline, std::shared_ptr<const Census> census) {
  outlines_.push_back(outline);
  census_ = std::move(census);
}

void Pattern::close(const TensorSpec& spec) {
  if (balance_ == 0) misplaced_ = wrong_;
  // Neighbours fail together, so one case counts as a few independent errors at most.
  const auto independent = static_cast<double>(std::min<int64_t>(wrong_, 3));
  for (std::size_t i = 0; i < kPlaces; ++i) {
    if (wrong_in_place_[i] == wrong_) luck_[i] = independent * std::log2(share(kPlaceList[i], spec));
  }
}

Pattern& Pattern::operator+=(const Pattern& other) {
  if (noun_.empty()) noun_ = other.noun_;
  if (stored_description.empty()) stored_description = other.stored_description;
  if (!first_map) first_map = other.first_map;
  if (other.clearest_map && (!clearest_map || other.clearest_map->is_clearer_than(*clearest_map)))
    clearest_map = other.clearest_map;
  if (!census_) census_ = other.census_;
  if (outlines_.size() < Census::kMostOutlines)
    outlines_.insert(outlines_.end(), other.outlines_.begin(), other.outlines_.end());
  specials.insert(other.specials.begin(), other.specials.end());
  ties_ += other.ties_;
  misplaced_ += other.misplaced_;
  cases_ += other.cases_;
  total_ += other.total_;
  wrong_ += other.wrong_;
  for (std::size_t i = 0; i < kPlaces; ++i) {
    wrong_in_place_[i] += other.wrong_in_place_[i];
    luck_[i] += other.luck_[i];
  }
  for (std::size_t i = 0; i < kManners; ++i) wrong_in_manner_[i] += other.wrong_in_manner_[i];
  return *this;
}

std::vector<std::string> Pattern::describe_elements() const {
  constexpr double kUnlikely = -7;
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < kPlaces && parts.empty(); ++i) {
    if (wrong_in_place_[i] == wrong_ && luck_[i] < kUnlikely) parts.emplace_back(kPlaceList[i].words);
  }
  const auto add_if_most = [&](int64_t count, const char* words) {
    if (count * 10 < wrong_ * 9) return false;
    const char* subject = count < wrong_     ? "nearly every wrong"
                          : wrong_ == 1      ? "the wrong"
                          : wrong_ == total_ ? "every"
                                             : "every wrong";
    parts.push_back(text("{} {} {}", subject, noun_, words));
    return true;
  };
  const auto* manner = std::ranges::max_element(wrong_in_manner_);
  const bool has_manner = add_if_most(misplaced_, "is right, but in another's place") ||
                          add_if_most(*manner, kMannerWords[manner - wrong_in_manner_.begin()]);
  add_if_most(ties_, "is rounded from a tie");
  if (parts.empty() && wrong_ == total_) parts.push_back("every " + noun_ + " is wrong");
  // A few NaNs matter more than any number of other errors.
  const int64_t nans = wrong_in_manner_[kIsNan];
  if (nans > 0 && (!has_manner || nans * 10 < wrong_ * 9))
    parts.push_back(text("{} {} NaN", with_commas(nans), nans == 1 ? "is" : "are"));
  return parts;
}

std::string Pattern::describe() const {
  if (wrong_ == 0 && !stored_description.empty()) return stored_description;
  std::vector<std::string> parts = wrong_ > 0 ? describe_elements() : std::vector<std::string>();
  if (const std::string common = census_ ? census_->common_to(outlines_) : ""; !common.empty())
    parts.push_back("every failing case has " + common);
  if (wrong_ == 0) return join(parts);
  return text("{} ({} of {}{})", parts.empty() ? "none found" : join(parts, "; "), with_commas(wrong_),
              counted(total_, noun_), cases_ > 1 ? text(", in {} failing cases", with_commas(cases_)) : "");
}

}  // namespace lastbit
