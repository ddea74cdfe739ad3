#include "properties/attention/geometry.h"

#include "harness/base/text.h"
#include "properties/softmax_inputs.h"

namespace lastbit::attention {
namespace {

int64_t integer_at(const Tensor& tensor, int64_t line, int64_t col) {
  return static_cast<std::int32_t>(tensor.at(line, col));
}

}  // namespace

const Format& query_format(const Params& params) {
  return params.is("dtype", "tf32") ? formats::f32 : params.format("dtype");
}

const Format& key_format(const Params& params) {
  return is_paged(params) && !params.is("cache", "dtype") ? params.format("cache") : query_format(params);
}

Geometry::Geometry(const Call& call)
    : call(call),
      paged(is_paged(call.params)),
      k_name(paged ? "k_cache" : "k"),
      v_name(paged ? "v_cache" : "v"),
      heads(call.params["heads"]),
      kv_heads(call.params["kv_heads"]),
      group(heads / std::max<int64_t>(kv_heads, 1)),
      head_dim(call.params["head_dim"]),
      sequences(call.params["batch"]) {
  paged ? read_paged_sequences() : read_sequences();
  for (int64_t batch = 0; batch < std::ssize(sequences); ++batch) {
    Sequence& sequence = sequences[batch];
    // The windows move by one key a row, so they leave no gap.
    if (sequence.rows * heads > 0)
      sequence.used = {span_of({batch, 0, 0}).first, span_of({batch, 0, sequence.rows - 1}).second};
  }
}

void Geometry::read_sequences() {
  const Params& params = call.params;
  rows_ = params["rows"];
  cols_ = params["cols"];
  is_token_major_ = params.is("order", "bshd");
  if (params.on("mask")) mask_ = &call["mask"];
  visibility_ = softmax_inputs::visibility_of(params);
  dropout_ = softmax_inputs::dropout_of(params);
  const Tensor* lengths = params.on("lengths") ? &call["lengths"] : nullptr;
  for (int64_t batch = 0; batch < std::ssize(sequences); ++batch) {
    const int64_t length = lengths == nullptr ? cols_ : integer_at(*lengths, 0, batch);
    sequences[batch] = {batch * rows_, rows_, std::clamp<int64_t>(length, 0, cols_), {}};
  }
}

void Geometry::read_paged_sequences() {
  const Params& params = call.params;
  page_size_ = params["page_size"];
  cols_ = page_size_ * params["max_pages"];
  page_table_ = &call["page_table"];
  visibility_ = {params.on("causal"), ref::Align::bottom_right, params["window_left"],
                 params["window_right"]};
  const int64_t tokens = params["tokens"];
  const int64_t pages = params["pages"];
  for (int64_t batch = 0; batch < std::ssize(sequences); ++batch) {
    const int64_t first = integer_at(call["offsets"], 0, batch);
    const int64_t end = integer_at(call["offsets"], 0, batch + 1);
    const int64_t length = integer_at(call["lengths"], 0, batch);
    if ((batch == 0 && first != 0) || end < first || end > tokens)
      fail("offsets must rise from 0 to at most tokens={}, and has {} and {} at {}", tokens, first, end,
           batch);
    if (length < 0 || length > cols_)
      fail("lengths[{}] is {}, and a row of page_table has room for {}", batch, length,
           counted(cols_, "key"));
    for (int64_t slot = 0; slot * page_size_ < length; ++slot) {
      const int64_t page = integer_at(*page_table_, batch, slot);
      if (page < 0 || page >= pages)
        fail("page_table[{}, {}] is {}, and the caches have {}", batch, slot, page, counted(pages, "page"));
    }
    sequences[batch] = {first, end - first, length, {}};
  }
}

int64_t Geometry::line_of(const Query& query) const {
  if (is_token_major_) return (sequences[query.batch].first_token + query.row) * heads + query.head;
  return (query.batch * heads + query.head) * rows_ + query.row;
}

int64_t Geometry::line_of(const KeyHead& keys, int64_t key) const {
  if (!is_token_major_) return (keys.batch * kv_heads + keys.head) * cols_ + key;
  const int64_t slot =
      paged ? integer_at(*page_table_, keys.batch, key / page_size_) * page_size_ + key % page_size_
            : keys.batch * cols_ + key;
  return slot * kv_heads + keys.head;
}

Element Geometry::lse_of(const Query& query) const {
  if (paged) return {"lse", sequences[query.batch].first_token + query.row, query.head};
  return {"lse", query.batch * heads + query.head, query.row};
}

std::optional<Query> Geometry::query_at(const Element& element) const {
  const bool is_lse = element.tensor == "lse";
  if (!paged && is_lse) return Query{element.line / heads, element.line % heads, element.col};
  if (!is_token_major_)
    return Query{element.line / rows_ / heads, element.line / rows_ % heads, element.line % rows_};
  const int64_t token = is_lse ? element.line : element.line / heads;
  const auto sequence = std::ranges::partition_point(
      sequences, [&](const Sequence& one) { return one.first_token + one.rows <= token; });
  if (sequence == sequences.end()) return std::nullopt;
  return Query{sequence - sequences.begin(), is_lse ? element.col : element.line % heads,
               token - sequence->first_token};
}

std::pair<KeyHead, int64_t> Geometry::key_at(int64_t line) const {
  if (is_token_major_) return {{line / kv_heads / cols_, line % kv_heads}, line / kv_heads % cols_};
  return {key_head(line / cols_), line % cols_};
}

std::pair<int64_t, int64_t> Geometry::span_of(const Query& query) const {
  const Sequence& sequence = sequences[query.batch];
  return visibility_.span({0, query.row, sequence.rows, cols_}, sequence.length);
}

Sight Geometry::sight_of(const Query& query) const {
  const auto [first, end] = span_of(query);
  Sight sight{first, end};
  if (mask_ != nullptr) {
    const auto bytes = mask_->row((query.batch * heads + query.head) * rows_ + query.row);
    sight.shown.assign(bytes.begin(), bytes.end());
  }
  if (dropout_.probability > 0) {
    const int64_t matrix = call.position("batch", query.batch) * heads + query.head;
    sight.kept = ref::kept_columns(dropout_, {matrix, query.row, rows_, cols_});
  }
  return sight;
}

int64_t Geometry::key_places(int64_t batch) const {
  return paged ? round_up(sequences[batch].length, page_size_) : cols_;
}

}  // namespace lastbit::attention
