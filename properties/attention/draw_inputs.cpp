// Inputs whose ranges are narrow, and in which one key among thousands shows
// (docs/reference/ops/attention.md, "The patterns"). A case crosses a pattern of scores with one of values.
#include "harness/draw/fill.h"
#include "properties/attention/attention.h"
#include "properties/softmax_inputs.h"

namespace lastbit::attention {
namespace {

enum class ScorePattern { normal, narrow, count, pick, ramp, peak };
enum class ValuePattern { sparse, striped, bounded, positive, normal };

// Writes the vectors of one tensor. Their elements are drawn from 256 codes, which is quick.
class VectorWriter {
 public:
  VectorWriter(Tensor& tensor, double unit, Rng& rng)
      : tensor_(tensor), unit_(unit), rng_(rng), codes_(tensor.shape().cols) {}

  template <class Draw>
  void draw_from(const Draw& draw) {
    for (Code& code : palette_) code = code_of(draw());
  }

  VectorWriter& drawn() {
    std::uint64_t bits = 0;
    for (std::size_t d = 0; d < codes_.size(); ++d, bits >>= 8) {
      if (d % 8 == 0) bits = rng_.next();
      codes_[d] = palette_[bits & 255];
    }
    return *this;
  }
  VectorWriter& with(int64_t d, double value) { return with_code(d, code_of(value)); }
  VectorWriter& with_code(int64_t d, Code code) {
    codes_[d] = code;
    return *this;
  }
  // The next vector starts as zeros.
  void write(int64_t line) {
    tensor_.set({line, 0}, codes_);
    std::ranges::fill(codes_, 0);
  }

  Code code_of(double value) const { return encode(tensor_.format(), value / unit_, Overflow::saturate); }
  Code any_code() { return palette_[rng_.below(256)]; }

 private:
  Tensor& tensor_;
  double unit_;
  Rng& rng_;
  std::vector<Code> codes_;
  std::array<Code, 256> palette_{};
};

class Patterns {
 public:
  Patterns(const Params& params, Tensors& inputs, Rng& rng)
      : geometry_({params, inputs}),
        inputs_(inputs),
        rng_(rng),
        size_(geometry_.head_dim),
        scale_(params.real("scale")),
        q_(inputs.at("q"), 1, rng),
        k_(inputs.at(geometry_.k_name), scale_of("k_scale"), rng),
        v_(inputs.at(geometry_.v_name), scale_of("v_scale"), rng) {}

  void draw() {
    using enum ScorePattern;
    const ScorePattern scores = rng_.pick(
        {normal, normal, normal, narrow, narrow, count, count, count, pick, pick, pick, ramp, peak});
    const ValuePattern values =
        scores == pick ? rng_.pick({ValuePattern::bounded, ValuePattern::bounded, ValuePattern::positive})
                       : rng_.pick({ValuePattern::sparse, ValuePattern::sparse, ValuePattern::sparse,
                                    ValuePattern::striped, ValuePattern::striped, ValuePattern::striped,
                                    ValuePattern::positive, ValuePattern::normal});
    spread_ = rng_.pick({1.0, 1.0, 3.0, 3.0, 0.25});
    level_ = rng_.pick({-24.0, -24.0, -24.0, -24.0, 0.0, 12.0, 100.0, -120.0, -12'000.0, -60'000.0});

    q_.draw_from([&] { return rng_.normal() * spread_ / scale_ / std::sqrt(scores == narrow ? 2 : size_); });
    k_.draw_from([&] { return scores == pick ? rng_.pick({1.0, -1.0}) : rng_.normal(); });
    draw_palette(values);
    for (int64_t index = 0; index < geometry_.key_head_count(); ++index) {
      head_ = geometry_.key_head(index);
      places_ = geometry_.key_places(head_.batch);
      axis_ = rng_.one_in(4) ? size_ - 1 : rng_.below(size_);
      scores == pick ? draw_picks() : draw_scores(scores);
      draw_values(values);
    }
    if (inputs_.contains("do")) draw_output_gradients();
  }

 private:
  double scale_of(const char* name) const {
    return inputs_.contains(name) ? inputs_.at(name).value(0, 0) : 1;
  }

  template <class Visit>
  void for_each_query(const Visit& visit) const {
    for (int64_t index = 0; index < geometry_.query_count(head_); ++index)
      visit(geometry_.query(head_, index));
  }

  // At an end of what this query sees, just beyond one, at the edge of a tile, or anywhere.
  int64_t choose_key(const Query& query) {
    const auto [first, end] = geometry_.span_of(query);
    const int64_t any = first + rng_.below(end - first + 1);
    const int64_t tile = rng_.pick({16, 64, 128, 512});
    const int64_t edge = any / tile * tile;
    const auto power = static_cast<int64_t>(std::bit_floor<std::uint64_t>(any));
    const int64_t key = rng_.pick({first, end - 1, end - 1, first - 1, end, edge, edge - 1,
                                   power - rng_.below(2), (end - 1) / tile * tile, any, any, any});
    return std::clamp<int64_t>(key, 0, std::max<int64_t>(places_ - 1, 0));
  }

  int64_t choose_index(int64_t count) {
    return rng_.pick({int64_t{0}, count - 1, rng_.below(count), rng_.below(count)});
  }

  int64_t choose_key() {
    const int64_t queries = geometry_.query_count(head_);
    return queries == 0 ? 0 : choose_key(geometry_.query(head_, choose_index(queries)));
  }

  // In all but `normal`, a score has one or two products, so that its own error is small.
  void draw_scores(ScorePattern scores) {
    using enum ScorePattern;
    const double level = scores == count  ? level_
                         : scores == ramp ? rng_.pick({1.0, 8.0, 30.0, 200.0, -8.0, -200.0})
                                          : rng_.pick({4.0, std::log(places_ + 1), 12.0, 40.0, 150.0});
    // Neither factor may overflow.
    const double height = std::clamp(pow2(floor_log2(std::sqrt(std::fabs(level) / scale_))), 4.0, 256.0);
    const Code top = k_.code_of(height);
    const int64_t summit = choose_key();
    for (int64_t key = 0; key < places_; ++key) {
      k_.drawn();
      if (scores == count || (scores == peak && key == summit)) k_.with_code(axis_, top);
      if (scores == peak && key != summit) k_.with_code(axis_, 0);
      if (scores == ramp) k_.with(axis_, height * static_cast<double>(key) / static_cast<double>(places_));
      k_.write(geometry_.line_of(head_, key));
    }
    for_each_query([&](const Query& query) {
      if (scores == normal) q_.drawn();
      if (scores == narrow || scores == peak) q_.with_code(rng_.below(size_), q_.any_code());
      if (scores == narrow) q_.with_code(choose_index(size_), q_.any_code());
      // Rows have other maxima and sums than their neighbours.
      if (scores != normal && scores != narrow)
        q_.with(axis_, level / scale_ / height * rng_.pick({1.0, 1.0, 1.25, 1.5}));
      q_.write(geometry_.line_of(query));
    });
  }

  // A key holds the bits of its index as signs, and a query those of its target. A query that leaves one
  // out has two targets, whose mean must be rounded. With a high one too, it has two in each of two splits.
  void draw_picks() {
    const int64_t bits =
        std::min<int64_t>(std::bit_width<std::uint64_t>(std::max<int64_t>(places_, 2) - 1), size_);
    const std::uint64_t flips = rng_.next();
    const auto spell = [&](VectorWriter& writer, int64_t key, std::array<Code, 2> signs) {
      for (int64_t bit = 0; bit < bits; ++bit)
        writer.with_code((axis_ + bit) % size_, signs[(key ^ flips) >> bit & 1]);
    };
    const std::array key_signs{k_.code_of(1), k_.code_of(-1)};
    for (int64_t key = 0; key < places_; ++key) {
      spell(k_.drawn(), key, key_signs);
      k_.write(geometry_.line_of(head_, key));
    }
    for_each_query([&](const Query& query) {
      const double size = rng_.pick({6.0, 6.0, 8.0, 8.0, 17.0, 60.0}) / scale_;
      spell(q_, choose_key(query), {q_.code_of(size), q_.code_of(-size)});
      const int64_t left_out = rng_.below(3);
      if (left_out > 0) q_.with_code((axis_ + rng_.below(bits)) % size_, 0);
      if (left_out > 1) q_.with_code((axis_ + std::max<int64_t>(bits - 1 - rng_.below(2), 0)) % size_, 0);
      q_.write(geometry_.line_of(query));
    });
  }

  void draw_palette(ValuePattern values) {
    // Sums of large values overflow f16 before they are normalised.
    const double unit = inputs_.contains("do") || key_format(geometry_.call.params).storage_bits == 8
                            ? 1
                            : rng_.pick({1.0, 1.0, 1.0, 1.0, 1.0, 0x1p-9, 0x1p13});
    const bool has_ones = values <= ValuePattern::striped && rng_.one_in(2);
    // Rounding errs most, relatively, at the foot of a binade.
    const bool is_at_foot = rng_.below(4) < (values == ValuePattern::bounded ? 3 : 2);
    v_.draw_from([&] {
      if (values == ValuePattern::normal) return unit * rng_.normal();
      const double fraction = static_cast<double>(rng_.below(1 << 23)) * 0x1p-23;
      const double size = has_ones     ? 1
                          : is_at_foot ? 1 + fraction / 8
                                       : (1 + fraction) * pow2(rng_.between(-2, 1));
      return unit * (values == ValuePattern::bounded && rng_.one_in(2) ? -size : size);
    });
  }

  // With `sparse` each column has one key. With `striped` each key has one column. One key in a column
  // of a hundred would not show, so a long context has only some, and those at the edges of tiles.
  void draw_values(ValuePattern values) {
    const bool is_in_turn = rng_.one_in(2);
    const int64_t room = rng_.pick({8, 32, 32, 64}) * size_;
    const int64_t tile = std::bit_ceil<std::uint64_t>(std::max<int64_t>(8 * places_ / room, 16));
    for (int64_t key = 0; key < places_; ++key) {
      const bool is_at_edge = (key + 1) % tile < 2;
      if (values == ValuePattern::striped && (is_at_edge || rng_.below(places_) < room))
        v_.with_code(is_in_turn && !is_at_edge ? (axis_ + key) % size_ : rng_.below(size_), v_.any_code());
      if (values > ValuePattern::striped) v_.drawn();
      v_.write(geometry_.line_of(head_, key));
    }
    for (int64_t d = 0; d < size_ && values == ValuePattern::sparse && places_ > 0; ++d)
      inputs_.at(geometry_.v_name).set(geometry_.line_of(head_, choose_key()), d, v_.any_code());
  }

  // Dense, one element in a row, or one in a column, for which dv is that query's row of weights.
  void draw_output_gradients() {
    Tensor& tensor = inputs_.at("do");
    VectorWriter writer(tensor, 1, rng_);
    const bool has_signs = rng_.one_in(3);
    writer.draw_from([&] { return has_signs ? rng_.normal() : 0.5 + std::fabs(rng_.normal()); });
    const int64_t style = rng_.below(5);
    for (int64_t line = 0; line < tensor.shape().lines() && style < 3; ++line)
      (style == 0 ? writer.drawn() : writer.with_code(rng_.below(size_), writer.any_code())).write(line);
    for (int64_t index = 0; index < geometry_.key_head_count() && style >= 3; ++index) {
      const KeyHead head = geometry_.key_head(index);
      const int64_t queries = geometry_.query_count(head);
      for (int64_t d = 0; d < (style == 3 ? size_ : 2) && queries > 0; ++d)
        tensor.set(geometry_.line_of(geometry_.query(head, choose_index(queries))), (d + index) % size_,
                   writer.any_code());
    }
  }

  Geometry geometry_;
  Tensors& inputs_;
  Rng& rng_;
  int64_t size_;
  double scale_;
  VectorWriter q_;
  VectorWriter k_;
  VectorWriter v_;
  double spread_ = 1;  // Of normal scores.
  double level_ = 0;   // Of equal scores.

  KeyHead head_{};
  int64_t places_ = 0;
  int64_t axis_ = 0;  // The element of q and k that carries a pattern.
};

// Special values, which must stay within their head, or any bits at all.
void disturb(Tensor& tensor, Rng& rng) {
  const Shape& shape = tensor.shape();
  if (shape.elements() == 0) return;
  if (rng.one_in(3)) return generic_fills()[rng.below(std::ssize(generic_fills()))](tensor, rng);
  const std::vector<Code> specials = special_codes(tensor.format());
  tensor.set(rng.below(shape.lines()), rng.one_in(2) ? 0 : rng.below(shape.cols),
             rng.one_in(2) ? tensor.format().nan_code() : specials[rng.below(std::ssize(specials))]);
}

}  // namespace

bool draw_inputs(const Params& params, Tensors& inputs, Rng& rng) {
  if (is_paged(params)) {
    draw_paging(params, inputs, rng);
  } else {
    if (params.on("lengths")) softmax_inputs::length_fills(params["cols"]).front()(inputs.at("lengths"), rng);
    if (params.on("mask")) softmax_inputs::mask_fills().front()(inputs.at("mask"), rng);
  }
  if (params["head_dim"] == 0) return true;
  Patterns(params, inputs, rng).draw();
  for (auto& [name, tensor] : inputs) {
    if (!tensor.format().is_integer() && tensor.shape().rank > 1 && rng.one_in(24)) disturb(tensor, rng);
  }
  return true;
}

}  // namespace lastbit::attention
