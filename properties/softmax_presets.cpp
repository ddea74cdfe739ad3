// What other libraries' softmax computes, and where each is known to differ from the op.
#include <algorithm>

#include "properties/deviations.h"
#include "properties/softmax_rows.h"

namespace lastbit::softmax_rows {
namespace {

using ref::RowKind;

// Whether a few 16-bit roundings lead from `value` to what the kernel returned.
bool is_about(const WrongCode& got, double value) {
  if (!std::isfinite(value) || !std::isfinite(got.value())) return got.is_rounded(value, Overflow::special);
  return std::ranges::any_of(std::array{&got.format, &formats::bf16}, [&](const Format* format) {
    const auto place = [&](double of) { return ordinal(*format, encode(*format, of, Overflow::special)); };
    return std::abs(place(got.value()) - place(value)) <= 2;
  });
}

// Whether it is the probability `p`, kept or dropped.
bool shows(const Setup& setup, const WrongCode& got, double p) {
  const bool drops = setup.dropout.probability > 0;
  if (setup.drop_into_sign) return is_about(got, p) || (drops && is_about(got, -p));
  return is_about(got, p * setup.dropout.rescale()) || (drops && got.value() == 0);
}

bool shows(const Setup& setup, const Element& element, const WrongCode& got, const ref::SoftmaxRow& row) {
  if (element.tensor == "lse")
    return row.kind == RowKind::empty ? std::isinf(got.value()) : is_about(got, row.lse);
  return shows(setup, got, row.kind == RowKind::empty && setup.empty_is_nan ? NAN : row.p[element.col]);
}

// FlashAttention-2 leaves a row whose sum is NaN as it is, and gives it an lse of +Inf.
bool is_unnormalised(const Setup& setup, const Row& row, const Element& element, const WrongCode& got) {
  if (element.tensor == "lse") return got.value() == INFINITY;
  double maximum = -INFINITY;
  for (const double score : row.scores) maximum = std::fmax(maximum, score);
  return shows(setup, got,
               std::exp((row.scores[element.col] - (maximum == -INFINITY ? 0 : maximum)) * setup.scale));
}

bool flash_nan_sum(const Call& call, const Element& element, const WrongCode& got) {
  const Setup setup(call);
  const Row row(setup, line_of(call, element));
  return row.exact.kind == RowKind::poisoned && is_unnormalised(setup, row, element, got);
}

bool flash_overflow(const Call& call, const Element& element, const WrongCode& got) {
  const Setup setup(call);
  const Row row(setup, line_of(call, element));
  const auto is_huge = [&](double score) {
    return std::isfinite(score) && std::fabs(score * setup.scale) > ref::kLargestSafeScore;
  };
  return row.exact.kind == RowKind::ordinary && std::ranges::any_of(row.scores, is_huge) &&
         (!std::isfinite(got.value()) || is_unnormalised(setup, row, element, got));
}

bool flash_window(const Call& call, const Element& element, const WrongCode& got) {
  Setup setup(call);
  const int64_t line = line_of(call, element);
  const Row ours(setup, line);
  const int64_t cols = ours.at.cols;
  int64_t& left = setup.visibility.window_left;
  int64_t& right = setup.visibility.window_right;
  if (left >= cols) left = -1;
  if (right >= cols) right = -1;
  if (left >= 0 && right < 0) right = cols;
  if (left < 0 && right > 0) left = cols;
  const Row theirs(setup, line);
  return theirs.visible != ours.visible && shows(setup, element, got, theirs.exact);
}

bool torch_infinite_lse(const Call& call, const Element& element, const WrongCode& got) {
  if (element.tensor != "lse" || got.value() != INFINITY) return false;
  const Row row(Setup(call), line_of(call, element));
  return row.exact.kind == RowKind::poisoned &&
         std::ranges::none_of(row.scores, [](float score) { return std::isnan(score); });
}

bool torch_rounds_each_step(const Call& call, const Element& element, const WrongCode& got) {
  const Setup setup(call);
  const Format& dtype = setup.x.format();
  const bool is_lse = element.tensor == "lse";
  const bool rounds_scores = dtype != formats::f32 && (setup.scale != 1 || is_lse);
  const bool rounds_p = setup.to != formats::f32 && setup.dropout.probability > 0 && !is_lse;
  Row row(setup, line_of(call, element));
  if (row.exact.kind != RowKind::ordinary || !(rounds_scores || rounds_p)) return false;
  for (float& score : row.scores) score = static_cast<float>(round_to(dtype, score * setup.scale));
  ref::SoftmaxRow theirs = ref::softmax(row.scores, 1);
  for (float& p : theirs.p) p = static_cast<float>(round_to(setup.to, p));
  // The maximum and the logarithm are rounded apart, and may cancel.
  const double terms = 1 + std::fabs(theirs.lse) + std::fabs(std::ranges::max(row.scores));
  if (is_lse && std::isfinite(terms))
    return round_to(dtype, got.value()) == got.value() &&
           std::fabs(got.value() - theirs.lse) <= 4 * terms * pow2(-dtype.fraction_bits);
  return shows(setup, element, got, theirs) || (is_lse && std::isinf(got.value()));
}

}  // namespace

std::vector<Preset> presets() {
  return {
      {"flash-attention-2",
       {"align=bottom_right", "rng=flash2", "dropped=sign", "empty_row=zero"},
       "FlashAttention 2.8.3. The mask was run against PyTorch 2.11's copy of it; the rest is read from "
       "source.",
       {deviation("FlashAttention-2 takes 1 for the reciprocal of a NaN sum", flash_nan_sum),
        deviation("FlashAttention-2's fused x * c - max * c overflows while the running maximum is a huge "
                  "score, such as a mask of finfo.min",
                  flash_overflow),
        deviation("FlashAttention-2 takes a window of cols or more as no limit, and beside a window on one "
                  "side it limits the other to cols",
                  flash_window)}},
      {"pytorch",
       {"align=top_left", "rng=unknown", "dropped=zero", "empty_row=nan"},
       "PyTorch 2.11: masked_fill with -Inf, softmax, dropout and logsumexp. Run against it, but for "
       "logsumexp.",
       {deviation("torch.logsumexp gives +Inf for a row that holds +Inf", torch_infinite_lse),
        deviation(
            "PyTorch's scaling, softmax and dropout are separate ops, and each rounds to the 16-bit type",
            torch_rounds_each_step)}}};
}

}  // namespace lastbit::softmax_rows
