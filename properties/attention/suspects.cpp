#include "properties/attention/suspects.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace lastbit::attention {
namespace {

using std::int64_t;
using Fault = Suspect::Fault;

constexpr int64_t kLeastTile = 16;

// Some of the terms, added up.
struct Part {
  std::vector<double> sum;
  double weight = 0;

  void add(const Terms& terms, int64_t term) {
    const std::span<const double> vector = terms.vectors[term];
    for (std::size_t d = 0; d < sum.size(); ++d) sum[d] += vector[d];
    weight += terms.weights[term];
  }
};

class Search {
 public:
  Search(const Terms& terms, std::span<const double> got, double precision)
      : terms_(terms), got_(got), nothing_{std::vector<double>(got.size())}, due_(nothing_) {
    for (int64_t term = 0; term < count(); ++term) {
      if (!terms.is_due[term]) continue;
      due_.add(terms, term);
      first_ = std::min(first_, term);
      end_ = term + 1;
    }
    noise_ = precision * distance(0, 0, nothing_);
    const double wrong_by = distance(1, 0, nothing_);
    to_beat_ = std::min(wrong_by / 4, wrong_by / 64 + 2 * noise_);
  }

  // The simplest account comes first, and a later one must be clearly better.
  std::optional<Suspect> run() {
    for (int64_t term = end_ - 1; term >= first_; --term) try_run(term, 1, 1);
    for (int64_t term = end_; term < count(); ++term) try_run(term, 1, 1);
    for (int64_t term = std::min(first_, count()) - 1; term >= 0; --term) try_run(term, 1, 1);
    try_run(end_ - 1, -1, end_ - first_);
    try_run(first_, 1, end_ - first_);
    try_run(end_, 1, count() - end_);
    try_run(count(), 1, terms_.padding);
    try_run(first_ - 1, -1, std::min(first_, count()));
    for (int64_t tile = kLeastTile; tile <= 1024; tile *= 2) {
      for (int64_t term = 0; term + tile <= count(); term += tile) try_run(term, 1, tile, false);
    }
    return best_;
  }

 private:
  int64_t count() const { return terms_.vectors.rows() - terms_.padding; }

  // From what the kernel gave, to so many times the due terms and so many times the part.
  double distance(double due_times, double part_times, const Part& part) const {
    const double weight = terms_.is_mean ? due_times * due_.weight + part_times * part.weight : 1;
    const double factor = weight > 1e-9 ? 1 / weight : 0;
    double squares = 0;
    for (std::size_t d = 0; d < got_.size(); ++d) {
      const double apart = (due_times * due_.sum[d] + part_times * part.sum[d]) * factor - got_[d];
      squares += apart * apart;
    }
    return std::sqrt(squares);
  }

  void consider(const Suspect& suspect, double apart) {
    if (apart < to_beat_) {
      best_ = suspect;
      best_apart_ = apart;
      to_beat_ = apart / 2 - noise_ / 4;
    } else if (best_ && best_->fault == suspect.fault && apart <= best_apart_ + noise_ / 4) {
      // A run that only adds to it is no other account.
      best_->has_rivals |= suspect.first > best_->first || suspect.last < best_->last;
    }
  }

  // The terms from `start` on in one direction that are due if it is, and else those that are not.
  void try_run(int64_t start, int64_t step, int64_t length, bool each_length = true) {
    if (start < 0 || start >= terms_.vectors.rows()) return;
    const bool is_due = terms_.is_due[start];
    part_ = nothing_;
    Suspect closest{};
    double least = HUGE_VAL;
    const auto weigh = [&](Fault fault, int64_t term, double times, bool is_likely) {
      const double apart = distance(1, times, part_) * (is_likely ? 1 : 1.25);
      if (!(apart < least * 0.999)) return;
      least = apart;
      closest = {fault, std::min(start, term), std::max(start, term)};
    };
    for (int64_t i = 0; i < length; ++i) {
      const int64_t term = start + i * step;
      if (terms_.is_due[term] == is_due) part_.add(terms_, term);
      // Some run would fit any one number, so with few it must end at a tile's edge, as padding does.
      const int64_t tile =
          term < count() ? kLeastTile : std::max<int64_t>(std::bit_ceil<std::uint64_t>(i + 2), kLeastTile);
      const bool is_at_edge = (step > 0 ? term + 1 : term) % tile == 0;
      const bool may_end = each_length && (is_at_edge || (got_.size() >= 8 && term < count()));
      if (!may_end && (i + 1 < length || term >= count())) continue;
      const bool is_likely = is_at_edge || i + 1 == length;
      weigh(is_due ? Fault::doubled : Fault::leaked, term, 1, is_likely);
      if (is_due) weigh(Fault::lost, term, -1, is_likely);
    }
    consider(closest, least);
  }

  const Terms& terms_;
  std::span<const double> got_;
  Part nothing_;
  Part due_;
  Part part_;
  int64_t first_ = INT64_MAX / 2;
  int64_t end_ = 0;
  double noise_ = 0;
  double to_beat_ = 0;
  double best_apart_ = 0;
  std::optional<Suspect> best_;
};

}  // namespace

std::optional<Suspect> find_suspect(const Terms& terms, std::span<const double> got, double precision) {
  return Search(terms, got, precision).run();
}

}  // namespace lastbit::attention
