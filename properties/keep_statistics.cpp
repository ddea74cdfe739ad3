#include "properties/keep_statistics.h"

#include <algorithm>

#include "harness/base/text.h"

namespace lastbit {
namespace {

constexpr double kRateSlack = 1.0 / 256;
constexpr int64_t kLongestLag = 4096;

struct Rates {
  double least;
  double most;
};

// Independent trials.
struct Tally {
  int64_t trials = 0;
  int64_t hits = 0;

  void add(bool counts, bool hit) {
    trials += counts ? 1 : 0;
    hits += counts && hit ? 1 : 0;
  }
  void compare(Fate a, Fate b) { add(a != Fate::unseen && b != Fate::unseen, a == b); }
};

// How often two independent draws agree.
Rates agreement(Rates keep) {
  const auto of = [](double rate) { return rate * rate + (1 - rate) * (1 - rate); };
  return {of(std::clamp(0.5, keep.least, keep.most)), std::max(of(keep.least), of(keep.most))};
}

// Where a kernel has code of its own, which the rest of a mask would drown.
struct Part {
  const char* words;
  bool (*holds)(const Shape& shape, int64_t line, int64_t col);
};

constexpr Part kParts[] = {
    {"of the first column", [](const Shape&, int64_t, int64_t col) { return col == 0; }},
    {"of the last column", [](const Shape& shape, int64_t, int64_t col) { return col == shape.cols - 1; }},
    {"after the last multiple of 32 columns",
     [](const Shape& shape, int64_t, int64_t col) { return col >= shape.cols / 32 * 32; }},
    {"of the last row", [](const Shape& shape, int64_t line, int64_t) { return line == shape.lines() - 1; }},
};

struct Lag {
  const char* axis;
  int64_t batches = 0;
  int64_t rows = 0;
  int64_t cols = 0;
};

std::vector<Lag> lags_in(const Shape& shape) {
  std::vector<Lag> lags;
  for (int64_t lag = 1; lag <= kLongestLag; lag *= 2) {
    if (lag < shape.cols) lags.push_back({.axis = "columns", .cols = lag});
    if (lag < shape.rows) lags.push_back({.axis = "rows", .rows = lag});
    if (lag < shape.batch) lags.push_back({.axis = "batches", .batches = lag});
  }
  // A counter that adds the row to the column, or to the column's group, repeats along a diagonal.
  for (const int64_t cols : {-8, -4, -1, 1}) lags.push_back({.axis = "rows", .rows = 1, .cols = cols});
  return lags;
}

// Each element is in one pair at most, so that the pairs are independent: along the first axis that the lag
// moves on, only every other stretch of that length starts pairs.
Tally compare_at(const SeenMask& mask, const Lag& lag) {
  const Shape& shape = mask.shape;
  const int64_t distance = (lag.batches * shape.rows + lag.rows) * shape.cols + lag.cols;
  const int64_t col_bit = lag.rows == 0 ? lag.cols : 0;
  Tally tally;
  for (int64_t b = 0; b + lag.batches < shape.batch; ++b) {
    for (int64_t i = 0; i + lag.rows < shape.rows; ++i) {
      if ((b & lag.batches) != 0 || (i & lag.rows) != 0) continue;
      const Fate* row = &mask.fates[(b * shape.rows + i) * shape.cols];
      for (int64_t j = std::max<int64_t>(-lag.cols, 0); j < std::min(shape.cols, shape.cols - lag.cols);
           ++j) {
        if ((j & col_bit) == 0) tally.compare(row[j], row[j + distance]);
      }
    }
  }
  return tally;
}

}  // namespace

std::vector<Statistic> keep_statistics(const std::string& tensor, const SeenMask& mask, double keep,
                                       std::span<const OtherMask> others) {
  std::vector<Statistic> statistics;
  if (mask.fates.empty()) return statistics;
  const Rates rates{std::max(keep - kRateSlack, 0.0), std::min(keep + kRateSlack, 1.0)};
  Tally kept;
  const auto count_kept = [&](const SeenMask& seen) {
    for (const Fate fate : seen.fates) kept.add(fate != Fate::unseen, fate == Fate::kept);
  };
  count_kept(mask);
  for (const OtherMask& other : others) count_kept(other.mask);
  statistics.push_back({tensor, "rate", "dropout keeps the wrong share", "elements are kept", rates.least,
                        rates.most, kept.trials, kept.hits});

  for (const Part& part : kParts) {
    Tally tally;
    for (int64_t at = 0; at < std::ssize(mask.fates); ++at) {
      if (part.holds(mask.shape, at / mask.shape.cols, at % mask.shape.cols))
        tally.add(mask.fates[at] != Fate::unseen, mask.fates[at] == Fate::kept);
    }
    statistics.push_back({tensor, "part", "dropout keeps the wrong share in places",
                          text("the elements {} are kept", part.words), rates.least, rates.most, tally.trials,
                          tally.hits});
  }

  const auto add_pairs = [&, agreeing = agreement(rates)](const std::string& across, const std::string& pairs,
                                                          const Tally& tally) {
    statistics.push_back({tensor, across, "dropout is not independent across " + across, pairs,
                          agreeing.least, agreeing.most, tally.trials, tally.hits});
  };
  for (const Lag& lag : lags_in(mask.shape)) {
    add_pairs(lag.axis,
              text("pairs [b, i, j] and [b + {}, i + {}, j {} {}] share their fate", lag.batches, lag.rows,
                   lag.cols < 0 ? '-' : '+', std::abs(lag.cols)),
              compare_at(mask, lag));
  }
  for (const OtherMask& other : others) {
    Tally tally;
    for (std::size_t at = 0; at < mask.fates.size(); ++at)
      tally.compare(mask.fates[at], other.mask.fates[at]);
    add_pairs(other.parameter + "s", "elements keep their fate under another " + other.parameter, tally);
  }
  return statistics;
}

}  // namespace lastbit
