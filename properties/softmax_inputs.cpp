#include "properties/softmax_inputs.h"

#include <cmath>

#include "harness/base/parallel.h"
#include "harness/base/text.h"
#include "properties/fills.h"

namespace lastbit::softmax_inputs {
namespace {

bool happens(double chance, Rng& rng) { return static_cast<double>(rng.below(1 << 20)) < chance * (1 << 20); }

// make_row(rng, cols) gives a function from a column to its value.
template <class MakeRow>
Fill by_rows(double divisor, MakeRow make_row) {
  return [=](Tensor& tensor, Rng& rng) {
    const int64_t cols = tensor.shape().cols;
    const std::uint64_t seed = rng.next();
    parallel_for(tensor.shape().filled_lines(), cols, [&](int64_t line) {
      Rng row_rng(hash(seed, line));
      const auto value_at = make_row(row_rng, cols);
      for (int64_t col = 0; col < cols; ++col) {
        const double value = value_at(col) / divisor;
        tensor.set(
            line, col,
            encode(tensor.format(), value, std::isinf(value) ? Overflow::special : Overflow::saturate));
      }
    });
  };
}

int64_t last_or_any(int64_t cols, Rng& rng) { return rng.one_in(2) ? cols - 1 : rng.below(cols); }

// What an additive mask leaves. -1e200 saturates to the format's least value, finfo.min.
double any_mask_value(Rng& rng) {
  return rng.pick({-HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, -1e200, -1e9});
}

}  // namespace

std::vector<Param> shape_params() {
  return {extent("batch", {2}, "batches, such as an attention layer's sequences times its heads"),
          extent("rows", {2, 16, 128}, "rows of each batch"),
          extent("cols", {8, 32, 128, 512, 1024, 8192, 16384}, "columns, over which a row is normalised"),
          choice("dtype", kWideFormats, "the format of the main input")};
}

Param scale_param() {
  return real("scale", {1, 0.125F, 0.088388346F, 0.125F, 3, 1e-3F, 1000, 0x1p-64F, 0x1p64F}, 0x1p-64F,
              0x1p64F, "multiplies the scores");
}

Param dropout_param() {
  constexpr float kAlmostOne = 1 - 0x1p-24F;
  return real("dropout", {0, 0.1F, 0.1F, 0.5F, 0.5F, 0.17F, 0.9F, 1e-5F, 1e-9F, kAlmostOne}, 0, kAlmostOne,
              "the probability that an element is dropped");
}

Param window_param(const std::string& side) {
  constexpr Value kWidest = Value{1} << 48;
  return integer("window_" + side, {-1, -1, -1, -1, -1, -1, 0, 1, 8, 100, 5000, Value{1} << 32}, -1, kWidest,
                 text("how many columns {} of the diagonal are visible, or -1 for all", side));
}

std::vector<Param> masking_params() {
  return {on_off("causal", "hides the columns right of the diagonal"),
          choice("align", {"top_left", "bottom_right"}, "the corner that the diagonal runs through"),
          window_param("left"),
          window_param("right"),
          on_off("lengths", "takes each batch's number of valid columns"),
          on_off("mask", "takes a byte for each element, which hides it if 0"),
          dropout_param(),
          seed("seed", "the generator's key"),
          seed("offset", "the generator's position"),
          choice("rng", {"philox", "flash2", "unknown"},
                 "the generator: unknown accepts any mask that looks random")};
}

Param empty_row_param() {
  return choice("empty_row", {"zero", "nan"}, "what a row with nothing visible gives");
}

ref::Visibility visibility_of(const Params& params) {
  return {params.on("causal"), params.as<ref::Align>("align"), params["window_left"], params["window_right"]};
}

ref::Dropout dropout_of(const Params& params) {
  return {params.real("dropout"), params.as<ref::Generator>("rng"), params.as<std::uint64_t>("seed"),
          params.as<std::uint64_t>("offset")};
}

Param math_param() {
  return choice("math", {"exact", "fast"}, "one recipe's bits, or any result of honest f32 arithmetic")
      .for_user_kernels("fast");
}

std::vector<float> read_row(const Tensor& tensor, int64_t line) {
  std::vector<float> row(tensor.shape().cols);
  for (int64_t col = 0; col < std::ssize(row); ++col) {
    const Code code = tensor.at(line, col);
    // A NaN has a sign bit too, which decoding does not keep.
    row[col] = std::copysign(static_cast<float>(decode(tensor.format(), code)),
                             (code & tensor.format().sign_bit()) != 0 ? -1.0F : 1.0F);
  }
  return row;
}

std::vector<Fill> score_fills(float scale) {
  const auto bell = [](Rng& rng, int64_t /*cols*/) {
    const double centre = rng.pick({0.0, 0.0, 0.0, 100.0, -100.0, 1e4, -1e6});
    const double spread = rng.pick({0.01, 1.0, 1.0, 4.0, 30.0});
    return [&rng, centre, spread](int64_t) { return centre + spread * rng.normal(); };
  };
  // A running maximum grows at every step, or never.
  const auto ramp = [](Rng& rng, int64_t cols) {
    const double step = rng.pick({0.5, 10.0, 120.0, -10.0, -120.0}) / static_cast<double>(cols);
    return [step](int64_t col) { return step * static_cast<double>(col); };
  };
  // One element rules the row, and the rest are worth about as much, about one rounding, or underflow.
  const auto peak = [](Rng& rng, int64_t cols) {
    const int64_t place = last_or_any(cols, rng);
    const double depth = rng.pick({std::log(cols), std::log(cols), 16.7, 29.8, 87.3, 103.3, 200.0});
    const double spread = rng.pick({0.0, 1.0});
    return [&rng, place, depth, spread](int64_t col) {
      return col == place ? 0 : spread * rng.normal() - depth;
    };
  };
  // As an additive mask leaves them: some, most, all but one or all of the scores are hidden.
  const auto holes = [](Rng& rng, int64_t cols) {
    const double share = rng.pick({0.1, 0.9, 1.0, 1.0});
    const int64_t spared = rng.one_in(3) ? -1 : last_or_any(cols, rng);
    return [&rng, share, spared, hidden = spared < 0 ? -HUGE_VAL : any_mask_value(rng)](int64_t col) {
      return col != spared && happens(share, rng) ? hidden : rng.normal();
    };
  };
  // Padding on the left, so that a running maximum is a mask's value for whole steps before it meets a score.
  const auto padded = [](Rng& rng, int64_t cols) {
    const int64_t first = cols - 1 - rng.below(rng.one_in(4) ? cols : std::min<int64_t>(cols, 8));
    return [&rng, first, hidden = any_mask_value(rng)](int64_t col) {
      return col < first ? hidden : rng.normal();
    };
  };
  // Whole tiles are hidden before, between and after the scores, so that a tile's own maximum is -Inf. The
  // tiles are as wide as can be, since a wide one holds every narrower one.
  const auto tiled = [](Rng& rng, int64_t cols) {
    const auto widest = static_cast<int64_t>(std::bit_floor<std::uint64_t>(std::max<int64_t>(cols - 1, 1)));
    const int64_t width = std::max<int64_t>(widest >> rng.pick({0, 0, 1, 1, 2, 4}), 1);
    const int64_t spared = rng.below(ceil_div(cols, width));
    const std::uint64_t seed = rng.next();
    return [&rng, width, spared, seed](int64_t col) {
      return col / width != spared && hash(seed, col / width) % 3 != 0 ? -HUGE_VAL : rng.normal();
    };
  };
  // A window or a length: one run is visible, and its ends fall anywhere.
  const auto run = [](Rng& rng, int64_t cols) {
    const int64_t first = rng.one_in(2) ? 0 : rng.below(cols);
    const int64_t last = first + rng.below(rng.one_in(2) ? cols - first : std::min<int64_t>(cols - first, 8));
    return [&rng, first, last](int64_t col) { return col < first || col > last ? -HUGE_VAL : rng.normal(); };
  };
  return {by_rows(scale, bell),   by_rows(scale, ramp),  by_rows(scale, peak), by_rows(scale, holes),
          by_rows(scale, padded), by_rows(scale, tiled), by_rows(scale, run)};
}

std::vector<Fill> length_fills(int64_t cols) {
  return {[cols](Tensor& tensor, Rng& rng) {
    tensor.generate([&](int64_t, int64_t) {
      const int64_t any = rng.below(cols + 1);
      const auto length =
          rng.pick<int64_t>({any, any, any, any / 8 * 8, cols, cols, cols - 1, cols + 1, 1, 0, -1});
      return encode(tensor.format(), static_cast<double>(length), Overflow::saturate);
    });
  }};
}

std::vector<Fill> mask_fills() {
  return {by_rows(1, [](Rng& rng, int64_t cols) {
    const double shown = rng.pick({1.0, 0.9, 0.9, 0.5, 0.5, 0.05, 0.0});
    const int64_t spared = rng.one_in(2) ? -1 : last_or_any(cols, rng);
    return [&rng, shown, spared](int64_t col) {
      return col == spared || happens(shown, rng) ? rng.pick({1.0, 1.0, 2.0, 128.0, 255.0}) : 0;
    };
  })};
}

Fill probabilities(double zeros, double dropped) {
  return by_rows(1, [=](Rng& rng, int64_t cols) {
    return [&rng, zeros, dropped, cols](int64_t) {
      const double root = rng.normal();
      const double p = happens(zeros, rng) ? 0 : root * root / static_cast<double>(cols);
      return happens(dropped, rng) ? -p : p;
    };
  });
}

void fill_nearly_constant(Tensor& tensor, Rng& rng) {
  const double centre = rng.normal();
  tensor.generate([&](int64_t, int64_t) {
    return encode(tensor.format(), centre + rng.normal() / 128, Overflow::saturate);
  });
}

Fill constant(double value) {
  return [value](Tensor& tensor, Rng& /*rng*/) {
    tensor.generate([&](int64_t, int64_t) { return encode(tensor.format(), value, Overflow::saturate); });
  };
}

}  // namespace lastbit::softmax_inputs
