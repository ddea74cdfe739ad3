// Where a call's queries and keys lie in its tensors, and which keys each query sees.
#pragma once

#include "harness/model/op.h"
#include "reference/attention/operands.h"
#include "reference/softmax.h"

namespace lastbit::attention {

using ref::attention::Sight;

inline bool is_paged(const Params& params) { return params.op().find("pages").has_value(); }
inline bool is_backward(const Params& params) { return params.op().name == "attention_backward"; }

// That of q, or of the keys and values.
const Format& query_format(const Params& params);
const Format& key_format(const Params& params);

struct Sequence {
  int64_t first_token;  // Among packed queries.
  int64_t rows;
  int64_t length;
  // Some query's window holds each key from the first to below the second.
  std::pair<int64_t, int64_t> used;
};

struct Query {
  int64_t batch;
  int64_t head;
  int64_t row;
};

// The keys and values of one head in one sequence.
struct KeyHead {
  int64_t batch;
  int64_t head;
};

class Geometry {
 public:
  // Throws if the offsets, lengths or pages of a paged call are not legal.
  explicit Geometry(const Call& call);

  int64_t key_head_count() const { return std::ssize(sequences) * kv_heads; }
  KeyHead key_head(int64_t index) const { return {index / kv_heads, index % kv_heads}; }
  KeyHead key_head_of(const Query& query) const { return {query.batch, query.head / group}; }

  // The queries that share a key head, a row after a row, so that neighbours see much the same keys.
  int64_t query_count(const KeyHead& keys) const { return sequences[keys.batch].rows * group; }
  Query query(const KeyHead& keys, int64_t index) const {
    return {keys.batch, keys.head * group + index % group, index / group};
  }

  // In q, o and their gradients; and in k, v and theirs.
  int64_t line_of(const Query& query) const;
  int64_t line_of(const KeyHead& keys, int64_t key) const;
  Element lse_of(const Query& query) const;
  // Of an element of o, dq or lse. Nothing for a token past the last offset.
  std::optional<Query> query_at(const Element& element) const;
  // Of a line of dk or dv.
  std::pair<KeyHead, int64_t> key_at(int64_t line) const;

  std::pair<int64_t, int64_t> span_of(const Query& query) const;
  Sight sight_of(const Query& query) const;
  // How many keys a sequence has a place for, used or not.
  int64_t key_places(int64_t batch) const;

  Call call;
  bool paged;
  std::string k_name;
  std::string v_name;
  int64_t heads;
  int64_t kv_heads;
  int64_t group;  // Heads to a key head.
  int64_t head_dim;
  std::vector<Sequence> sequences;

 private:
  void read_sequences();
  void read_paged_sequences();

  int64_t rows_ = 0;
  int64_t cols_ = 0;
  int64_t page_size_ = 1;
  bool is_token_major_ = true;
  const Tensor* mask_ = nullptr;
  const Tensor* page_table_ = nullptr;
  ref::Visibility visibility_;
  ref::Dropout dropout_;
};

}  // namespace lastbit::attention
