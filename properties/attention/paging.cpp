// The inputs that say where a paged call's sequences are.
#include <numeric>

#include "properties/attention/attention.h"
#include "properties/softmax_inputs.h"

namespace lastbit::attention {
namespace {

int64_t number_at(const Tensor& tensor, int64_t col) { return static_cast<int64_t>(tensor.value(0, col)); }
int64_t capacity_of(const Params& params) { return params["max_pages"] * params["page_size"]; }

// Each sequence has a query if there are enough, so that tokens=batch is a step of decoding.
void draw_offsets(Tensor& offsets, int64_t tokens, int64_t capacity, Rng& rng) {
  const int64_t batch = offsets.shape().cols - 1;
  const int64_t least = tokens >= batch ? 1 : 0;
  int64_t left = tokens;
  for (int64_t index = 0; index < batch; ++index) {
    const int64_t later = batch - 1 - index;
    const int64_t most = std::min(left - later * least, capacity);
    const int64_t share = rng.pick({least, least, most, rng.below(ceil_div(2 * left, later + 1) + 1)});
    left -= std::min(std::max({share, least, left - later * capacity}), most);
    offsets.set(0, index + 1, static_cast<Code>(tokens - left));
  }
}

void mend_offsets(Tensor& offsets, int64_t tokens) {
  const int64_t batch = offsets.shape().cols - 1;
  const int64_t start = number_at(offsets, 0);
  int64_t last = 0;
  for (int64_t index = 0; index <= batch; ++index) {
    last = tokens == batch ? index : std::clamp(number_at(offsets, index) - start, last, tokens);
    offsets.set(0, index, static_cast<Code>(last));
  }
}

// Pages come in any order, and come again once all are taken. Sequences may share their first.
void draw_page_table(Tensor& table, int64_t pages, const Tensor* lengths, int64_t page_size, Rng& rng) {
  std::vector<Code> order(pages);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = pages - 1; i > 0; --i) std::swap(order[i], order[rng.below(i + 1)]);
  int64_t taken = 0;
  for (const bool in_use : {true, false}) {
    for (int64_t batch = 0; batch < table.shape().rows; ++batch) {
      const int64_t count =
          lengths == nullptr ? table.shape().cols : ceil_div(number_at(*lengths, batch), page_size);
      for (int64_t slot = in_use ? 0 : count; slot < (in_use ? count : table.shape().cols); ++slot)
        table.set(batch, slot, order[in_use ? taken++ % pages : std::min(taken + rng.below(4), pages - 1)]);
    }
  }
  for (int64_t batch = 1; batch < table.shape().rows; ++batch) {
    const int64_t shared = rng.one_in(8) ? rng.below(table.shape().cols) : 0;
    for (int64_t slot = 0; slot < shared; ++slot) table.set(batch, slot, table.at(0, slot));
  }
}

void draw_scale(Tensor& scale, Rng& rng) {
  const double fraction = rng.one_in(3) ? 1 + static_cast<double>(rng.below(1024)) / 1024 : 1;
  scale.set(0, 0, encode(formats::f32, fraction * pow2(rng.between(-3, 2)), Overflow::saturate));
}

TensorSpec drawn_alone(TensorSpec spec, Fill draw, std::function<void(Tensor&)> mend) {
  spec.typical = spec.own_draw = std::move(draw);
  spec.mend = std::move(mend);
  return spec;
}

std::function<void(Tensor&)> clamp_to(double least, double most) {
  return [=](Tensor& tensor) {
    tensor.generate([&](int64_t line, int64_t col) {
      return encode(tensor.format(), std::clamp(tensor.value(line, col), least, most), Overflow::saturate);
    });
  };
}

}  // namespace

TensorSpecs paging_specs(const Params& params) {
  const int64_t batch = params["batch"];
  const int64_t tokens = params["tokens"];
  const int64_t pages = params["pages"];
  const int64_t capacity = capacity_of(params);
  TensorSpecs specs{drawn_alone(
                        along({"batch", "max_pages"}, {"page_table", Role::input, &formats::int32,
                                                       Shape::of(batch, params["max_pages"])}),
                        [=](Tensor& table, Rng& rng) { draw_page_table(table, pages, nullptr, 1, rng); },
                        [=](Tensor& table) {
                          table.generate([&](int64_t line, int64_t col) {
                            return static_cast<Code>(table.at(line, col) % pages);
                          });
                        }),
                    drawn_alone(
                        {"offsets", Role::input, &formats::int32, Shape::of(batch + 1)},
                        [=](Tensor& offsets, Rng& rng) { draw_offsets(offsets, tokens, capacity, rng); },
                        [=](Tensor& offsets) { mend_offsets(offsets, tokens); }),
                    drawn_alone(along({"batch"}, {"lengths", Role::input, &formats::int32, Shape::of(batch)}),
                                softmax_inputs::constant(static_cast<double>(capacity)),
                                clamp_to(0, static_cast<double>(capacity)))};
  if (params.is("cache", "dtype")) return specs;
  for (const char* name : {"k_scale", "v_scale"})
    specs.push_back(
        drawn_alone({name, Role::input, &formats::f32, Shape::of(1)}, draw_scale, clamp_to(0.125, 8)));
  return specs;
}

void draw_paging(const Params& params, Tensors& inputs, Rng& rng) {
  const int64_t capacity = capacity_of(params);
  const int64_t page_size = params["page_size"];
  Tensor& offsets = inputs.at("offsets");
  Tensor& lengths = inputs.at("lengths");
  draw_offsets(offsets, params["tokens"], capacity, rng);
  lengths.generate([&](int64_t, int64_t batch) {
    const int64_t rows = number_at(offsets, batch + 1) - number_at(offsets, batch);
    const int64_t any = rows + rng.below(capacity - rows + 1);
    const int64_t length = rng.pick({any, any, rows, capacity, capacity - rng.below(page_size),
                                     round_up(any, page_size) + rng.between(0, 1)});
    return static_cast<Code>(std::clamp(length, rows, capacity));
  });
  draw_page_table(inputs.at("page_table"), params["pages"], &lengths, page_size, rng);
  if (params.is("cache", "dtype")) return;
  draw_scale(inputs.at("k_scale"), rng);
  draw_scale(inputs.at("v_scale"), rng);
}

}  // namespace lastbit::attention
