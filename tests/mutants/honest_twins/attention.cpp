// Plain attention on the host, with the parts that a GPU's has: tiles, a running maximum, rounded weights,
// and splits of the keys. The mutants of attention, attention_backward and paged_attention are edits of it.
#include "tests/mutants/honest_twins/host_tensors.h"

namespace {

constexpr int64_t kTileKeys = 64;
constexpr int64_t kTileQueries = 32;

using Floats = std::vector<float>;

const Type& type_named(std::string_view name) { return *std::ranges::find(kTypes, name, &Type::name); }

// The block of Philox4x32, with 7 rounds.
std::array<uint32_t, 4> philox(uint64_t counter, uint64_t offset, uint64_t seed) {
  std::array<uint32_t, 4> c;
  std::memcpy(&c[0], &counter, 8);
  std::memcpy(&c[2], &offset, 8);
  for (uint32_t round = 0; round < 7; ++round) {
    const uint64_t low = c[0] * 0xD2511F53ULL;
    const uint64_t high = c[2] * 0xCD9E8D57ULL;
    c = {static_cast<uint32_t>(high >> 32 ^ c[1] ^ (seed + round * 0x9E3779B9U)), static_cast<uint32_t>(high),
         static_cast<uint32_t>(low >> 32 ^ c[3] ^ ((seed >> 32) + round * 0xBB67AE85U)),
         static_cast<uint32_t>(low)};
  }
  return c;
}

// One sequence and key head, with whole tiles of keys. Those past the length are zeros.
struct Head {
  int64_t batch;
  int64_t index;
  int64_t first_token;
  int64_t rows;
  int64_t length;
  Floats k = {};
  Floats v = {};
};

struct Query {
  int64_t head;
  int64_t row;
  int64_t first;  // Of the keys that it sees.
  int64_t end;
  Floats q;
};

// Of some of the keys.
struct Partial {
  Floats o;
  float lse;
};

struct Attention {
  const lb_param* param(const char* name) const { return lb_find_param(call, name); }
  int64_t number(const char* name) const { return param(name) == nullptr ? 0 : param(name)->integer; }
  bool is(const char* name, const char* value) const {
    return param(name) != nullptr && lb_param_is(call, name, value);
  }

  const lb_call* call;
  bool paged = param("pages") != nullptr;
  Matrix q{call, "q"}, k{call, paged ? "k_cache" : "k"}, v{call, paged ? "v_cache" : "v"}, d_o{call, "do"};
  Matrix lengths{call, "lengths"}, mask{call, "mask"}, offsets{call, "offsets"}, table{call, "page_table"};
  Matrix k_scale{call, "k_scale"}, v_scale{call, "v_scale"};
  Matrix o{call, "o"}, lse{call, "lse"}, dq{call, "dq"}, dk{call, "dk"}, dv{call, "dv"};
  int64_t heads = number("heads"), kv_heads = number("kv_heads"), rows = number("rows"),
          cols = number("cols");
  int64_t page_size = number("page_size"), size = number("head_dim");
  int64_t padded = (size + kLanes - 1) / kLanes * kLanes;
  int64_t left = number("window_left"), right = number("causal") != 0 ? 0 : number("window_right");
  float scale = param("scale")->real, softcap = param("softcap")->real;
  float keep = paged ? 1 : 1 - param("dropout")->real;
  uint64_t seed = number("seed"), offset = number("offset");
  bool token_major = !is("order", "bhsd"), from_bottom = !is("align", "top_left");
  bool rounds_q = is("scaled_q", "to"), rounds_scores = is("scores", "to"),
       rounds_partials = is("partials", "to");
  bool has_fp8_weights = is("weights", "e4m3"), empty_is_nan = is("empty_row", "nan");
  const Type& to = type_named(param("to")->text);
  const Type& weights =
      type_named(is("weights", "bf16") || is("weights", "f16") ? param("weights")->text : "f32");

  static float rounded(const Type& type, float value) { return widen(type, narrow(type, value)); }

  float rounded_weight(float weight) const {
    if (!has_fp8_weights || !(weight > 0)) return rounded(weights, weight);
    const float step = power_of_two(std::max(std::ilogb(weight), -14) - 3);
    return std::nearbyint(weight / step) * step;
  }

  int64_t query_line(const Head& head, int64_t query_head, int64_t row) const {
    return token_major ? (head.first_token + row) * heads + query_head
                       : (head.batch * heads + query_head) * rows + row;
  }

  int64_t key_line(const Head& head, int64_t key) const {
    if (!token_major) return (head.batch * kv_heads + head.index) * cols + key;
    if (!paged) return (head.batch * cols + key) * kv_heads + head.index;
    const int64_t page = table.code(head.batch, key / page_size);
    return (page * page_size + key % page_size) * kv_heads + head.index;
  }

  Head load_head(int64_t batch, int64_t index) const {
    Head head{batch, index, batch * rows, rows, cols};
    if (lengths.tensor != nullptr) head.length = static_cast<int32_t>(lengths.code(0, batch));
    if (paged) {
      head.first_token = offsets.code(0, batch);
      head.rows = offsets.code(0, batch + 1) - head.first_token;
    } else {
      head.length = std::clamp<int64_t>(head.length, 0, cols);
    }
    head.v = head.k = Floats((head.length / kTileKeys + 1) * kTileKeys * padded);
    const float k_factor = k_scale.tensor == nullptr ? 1 : k_scale.at(0, 0);
    const float v_factor = v_scale.tensor == nullptr ? 1 : v_scale.at(0, 0);
    for (int64_t key = 0; key < head.length; ++key) {
      const int64_t line = key_line(head, key);
      for (int64_t d = 0; d < size; ++d) {
        head.k[key * padded + d] = k.at(line, d) * k_factor;
        head.v[key * padded + d] = v.at(line, d) * v_factor;
      }
    }
    return head;
  }

  Query load_query(const Head& head, int64_t member, int64_t row) const {
    const int64_t query_head = head.index * (heads / kv_heads) + member;
    const int64_t diagonal = row + (from_bottom ? head.length - head.rows : 0);
    Query query{query_head, row, 0, head.length, q.rows(query_line(head, query_head, row), 1, padded)};
    if (left >= 0) query.first = std::max<int64_t>(diagonal - left, 0);
    if (right >= 0) query.end = std::min(diagonal + right + 1, query.end);
    for (float& value : query.q) value = rounds_q ? rounded(to, value * scale) : value;
    return query;
  }

  bool sees(const Head& head, const Query& query, int64_t key) const {
    if (key < query.first || key >= query.end) return false;
    return mask.tensor == nullptr ||
           mask.code((head.batch * heads + query.head) * rows + query.row, key) != 0;
  }

  float score(const Head& head, const Query& query, int64_t key) const {
    float value = dot(query.q.data(), &head.k[key * padded], 0, padded);
    if (rounds_scores) value = rounded(to, value);
    if (!rounds_q) value *= scale;
    return softcap > 0 ? softcap * std::tanh(value / softcap) : value;
  }

  bool is_kept(const Head& head, const Query& query, int64_t key) const {
    if (keep == 1) return true;
    const int64_t line = (head.batch * heads + query.head) * rows + query.row;
    const uint32_t word = philox(line * ((cols + 7) / 8) + key / 8, offset, seed)[key % 8 / 2];
    return (word >> key % 2 * 16 & 0xFFFF) <= std::floor(65535.0 * keep);
  }

  void add_times(float factor, const float* vector, float* sum) const {
    for (int64_t d = 0; d < padded; d += 4)
      *reinterpret_cast<Four*>(sum + d) += factor * *reinterpret_cast<const Four*>(vector + d);
  }

  Partial attend(const Head& head, const Query& query, int64_t first_tile, int64_t end_tile) const {
    Floats sums(padded);
    float maximum = -INFINITY;
    float total = 0;
    for (int64_t tile = first_tile; tile < end_tile; ++tile) {
      std::array<float, kTileKeys> scores;
      const float earlier = maximum;
      for (int64_t i = 0; i < kTileKeys; ++i) {
        const int64_t key = tile * kTileKeys + i;
        scores[i] = sees(head, query, key) ? score(head, query, key) : -INFINITY;
        maximum = std::max(maximum, scores[i]);
      }
      const float base = maximum == -INFINITY ? 0 : maximum;
      const float correction = std::exp(earlier - base);
      total *= correction;
      for (float& sum : sums) sum *= correction;
      for (int64_t i = 0; i < kTileKeys; ++i) {
        const int64_t key = tile * kTileKeys + i;
        if (scores[i] == -INFINITY) continue;
        const float weight = std::exp(scores[i] - base);
        total += weight;
        if (is_kept(head, query, key)) add_times(rounded_weight(weight), &head.v[key * padded], sums.data());
      }
    }
    const float inverse = total == 0 ? 0 : 1 / total;
    for (float& sum : sums) sum *= inverse;
    return {sums, maximum + std::log(total)};
  }

  Partial forward(const Head& head, const Query& query) const {
    // Few queries leave room to split a long context.
    const int64_t first_tile = query.first / kTileKeys;
    const int64_t tiles = std::max((query.end + kTileKeys - 1) / kTileKeys - first_tile, int64_t{0});
    const int64_t splits = head.rows <= 8 ? std::clamp<int64_t>(tiles / 4, 1, 12) : 1;
    const int64_t each = (tiles + splits - 1) / splits;
    std::vector<Partial> parts;
    float largest = -INFINITY;
    for (int64_t split = 0; split < splits; ++split) {
      const int64_t end_tile = first_tile + std::min((split + 1) * each, tiles);
      largest =
          std::max(parts.emplace_back(attend(head, query, first_tile + split * each, end_tile)).lse, largest);
    }
    Partial whole{Floats(padded, largest == -INFINITY && empty_is_nan ? NAN : 0), 0};
    const float origin = largest == -INFINITY ? 0 : largest;
    float shares = 0;
    for (Partial& part : parts) {
      for (float& value : part.o) value = rounds_partials && splits > 1 ? rounded(to, value) : value;
      const float share = std::exp(part.lse - origin);
      shares += share;
      add_times(share, part.o.data(), whole.o.data());
    }
    for (float& value : whole.o) value *= shares == 0 ? 1 : 1 / (shares * keep);
    whole.lse = origin + std::log(shares);
    return whole;
  }

  void store(const Matrix& output, int64_t line, const float* values) const {
    for (int64_t d = 0; d < size; ++d) {
      const uint32_t code = narrow(to, values[d]);
      std::memcpy(output.address(line, d), &code, to.bits / 8);
    }
  }

  void store_forward(const Head& head, const Query& query, const Partial& result) const {
    store(o, query_line(head, query.head, query.row), result.o.data());
    uint8_t* place = paged ? lse.address(head.first_token + query.row, query.head)
                           : lse.address(head.batch * heads + query.head, query.row);
    std::memcpy(place, &result.lse, 4);
  }

  // It starts from the rounded o and the lse, as they would be stored.
  void backward(const Head& head, const Query& query, Partial saved, Floats& k_sums, Floats& v_sums) const {
    const int64_t line = query_line(head, query.head, query.row);
    const Floats gradient = d_o.rows(line, 1, padded);
    const Floats plain_q = q.rows(line, 1, padded);
    for (float& value : saved.o) value = rounded(to, value);
    const float mean = dot(gradient.data(), saved.o.data(), 0, padded);
    Floats q_sums(padded);
    for (int64_t key = query.first; key < query.end; ++key) {
      if (!sees(head, query, key)) continue;
      const float capped = score(head, query, key);
      const float p = std::exp(capped - saved.lse);
      const float factor = is_kept(head, query, key) ? 1 / keep : 0;
      const float dp = dot(gradient.data(), &head.v[key * padded], 0, padded) * factor;
      const float slope = softcap > 0 ? 1 - capped / softcap * (capped / softcap) : 1;
      const float ds = rounded(weights, p * (dp - mean) * slope) * scale;
      add_times(rounded(weights, p) * factor, gradient.data(), &v_sums[key * padded]);
      add_times(ds, plain_q.data(), &k_sums[key * padded]);
      add_times(ds, &head.k[key * padded], q_sums.data());
    }
    store(dq, line, q_sums.data());
  }

  void run_head(const Head& head) const {
    const bool is_backward = d_o.tensor != nullptr;
    Floats k_sums(is_backward ? (cols + kTileKeys) * padded : 0);
    Floats v_sums = k_sums;
    for (int64_t member = 0; member < heads / kv_heads; ++member) {
      for (int64_t tile = 0; tile < head.rows; tile += kTileQueries) {
        for (int64_t row = tile; row < std::min(tile + kTileQueries, head.rows); ++row) {
          const Query query = load_query(head, member, row);
          const Partial result = forward(head, query);
          is_backward ? backward(head, query, result, k_sums, v_sums) : store_forward(head, query, result);
        }
      }
    }
    for (int64_t key = 0; key < cols && is_backward; ++key) {
      store(dk, key_line(head, key), &k_sums[key * padded]);
      store(dv, key_line(head, key), &v_sums[key * padded]);
    }
  }
};

lb_result run(const lb_subject* /*self*/, const lb_call* call) {
  const Attention attention{call};
  if (attention.keep < 1 && !attention.is("rng", "philox")) {
    call->explain(call, "it has no generator but philox");
    return LB_RESULT_UNSUPPORTED;
  }
  for (int64_t batch = 0; batch < attention.number("batch"); ++batch) {
    for (int64_t index = 0; index < attention.kv_heads; ++index)
      attention.run_head(attention.load_head(batch, index));
  }
  return LB_RESULT_OK;
}

}  // namespace

const lb_subject* lb_subjects(size_t index) {
  static const lb_subject subject{.abi_version = LB_ABI_VERSION,
                                  .name = "host",
                                  .ops = "attention attention_backward paged_attention",
                                  .run = run};
  return index == 0 ? &subject : nullptr;
}
