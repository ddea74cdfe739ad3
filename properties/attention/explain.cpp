// A finding names the query, the keys that it sees, and the one that seems lost, doubled or leaked.
#include <numeric>

#include "harness/base/text.h"
#include "properties/attention/attention.h"
#include "properties/attention/reader.h"
#include "properties/attention/suspects.h"

namespace lastbit::attention {
namespace {

using ref::attention::QueryResult;
using ref::attention::Vectors;

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// One query, with what it takes to weigh any key, seen or not.
struct Weigher {
  Weigher(const Reader& reader, const Query& query, const ref::attention::KeysAndValues& used)
      : recipe(reader.recipe),
        sight(reader.sight_of(query)),
        q(reader.vectors("q", {&query, 1})),
        d_o(reader.vectors(is_backward(reader.call.params) ? "do" : "q", {&query, 1})),
        forward(recipe, q, {&sight, 1}, used) {}

  const QueryResult& result() const { return forward.queries.front(); }
  double score(const Vectors& k, int64_t key) const {
    return ref::attention::score_of(recipe, dot(q.values[0], k.values[key]));
  }
  double weight(const Vectors& k, int64_t key) const {
    return result().visible == 0 ? 1 : std::exp(std::min(score(k, key) - result().lse, 100.0));
  }
  // With the scale.
  double score_gradient(const ref::attention::KeysAndValues& keys, int64_t key) const {
    const double dp = dot(d_o.values[0], keys.v.values[key]) * sight.dropout_factor(key, recipe);
    const double tanh = recipe.softcap > 0 ? score(keys.k, key) / recipe.softcap : 0;
    return recipe.scale * weight(keys.k, key) * (dp - dot(d_o.values[0], forward.o[0])) * (1 - tanh * tanh);
  }

  const ref::attention::Recipe& recipe;
  Sight sight;
  Vectors q;
  Vectors d_o;
  ref::attention::Forward forward;
};

void set_term(Terms& terms, int64_t term, double factor, std::span<const double> vector, bool is_due) {
  std::ranges::transform(vector, terms.vectors[term].begin(), [&](double value) { return factor * value; });
  terms.is_due[term] = is_due;
}

std::string describe_run(std::string_view one, std::string_view many, int64_t first, int64_t last) {
  return first == last ? text("{} {}", one, first) : text("{} {} to {}", many, first, last);
}

class Explanation {
 public:
  Explanation(const Reader& reader, const Element& element, const KeyHead& head)
      : reader_(reader),
        element_(element),
        head_(head),
        places_(reader.key_places(head.batch)),
        used_(reader.keys(head, reader.sequences[head.batch].used)),
        given_(keys_as_given()) {}

  std::vector<Fact> of_query(const Query& query) const {
    const Weigher weigher(reader_, query, used_);
    std::vector<Fact> facts{{"query", text("query {} of head {} in sequence {}, {}", query.row, query.head,
                                           query.batch, describe_sight(weigher))}};
    if (weigher.result().kind > QueryResult::Kind::empty) return facts;
    const bool is_gradient = element_.tensor == "dq";
    const int64_t padding = is_gradient ? 0 : 255;
    Terms terms(places_ + padding, reader_.head_dim);
    terms.padding = padding;
    terms.is_mean = !is_gradient;
    for (int64_t key = 0; key < places_; ++key) {
      const double weight = terms.weights[key] = weigher.weight(given_.k, key);
      set_term(terms, key,
               is_gradient ? weigher.score_gradient(given_, key)
                           : weight * weigher.sight.dropout_factor(key, reader_.recipe),
               (is_gradient ? given_.k : given_.v).values[key], weigher.sight.sees(key));
    }
    std::fill_n(terms.weights.rbegin(), padding, std::exp(std::min(-weigher.result().lse, 100.0)));
    if (element_.tensor == "lse") terms = sum_of_weights(terms);
    add_heaviest(terms, facts);
    const std::optional<Suspect> suspect = suspect_in(terms, weigher.result().lse);
    if (!suspect) return facts;
    const std::string keys =
        suspect->first == places_
            ? counted(suspect->last - places_ + 1, "key") + " of zeros, past the last,"
            : describe_run("key", "keys", suspect->first, suspect->last) + describe_slot(*suspect);
    facts.push_back(accuse(*suspect, keys, text("query {}", query.row)));
    return facts;
  }

  std::vector<Fact> of_key(int64_t key) const {
    const int64_t rows = reader_.sequences[head_.batch].rows;
    Terms terms(reader_.query_count(head_), reader_.head_dim);
    const auto query_of = [&](int64_t term) {
      return Query{head_.batch, head_.head * reader_.group + term / rows, term % rows};
    };
    for (int64_t term = 0; term < terms.vectors.rows(); ++term) {
      const Weigher weigher(reader_, query_of(term), used_);
      const bool is_dk = element_.tensor == "dk";
      set_term(terms, term,
               is_dk ? weigher.score_gradient(given_, key)
                     : weigher.weight(given_.k, key) * weigher.sight.dropout_factor(key, reader_.recipe),
               (is_dk ? weigher.q : weigher.d_o).values[0], weigher.sight.sees(key));
    }
    const int64_t seen_by = std::count(terms.is_due.begin(), terms.is_due.end(), true);
    std::vector<Fact> facts{{"key", text("key {} of head {} in sequence {}, which {} of {} queries see", key,
                                         head_.head, head_.batch, seen_by, terms.vectors.rows())}};
    const std::optional<Suspect> suspect = suspect_in(terms, 0);
    if (!suspect) return facts;
    const Query first = query_of(suspect->first);
    const Query last = query_of(suspect->last);
    const std::string queries =
        first.head == last.head
            ? text("{} of head {}", describe_run("query", "queries", first.row, last.row), first.head)
            : text("the queries from {} of head {} to {} of head {}", first.row, first.head, last.row,
                   last.head);
    facts.push_back(accuse(*suspect, queries, text("key {}", key)));
    return facts;
  }

 private:
  // With what stands in the unused ones.
  ref::attention::KeysAndValues keys_as_given() const {
    Tensors spoilt = reader_.call.inputs;
    spoil_unused(reader_.call.params, spoilt);
    return Reader({reader_.call.params, spoilt}).keys(head_, {0, places_});
  }

  std::string describe_sight(const Weigher& weigher) const {
    const Sight& sight = weigher.sight;
    const auto visible = static_cast<int64_t>(weigher.result().visible);
    if (visible == 0) return "which sees no key";
    const std::string span = describe_run("key", "keys", sight.first, sight.end - 1);
    return text("which sees {}{}",
                visible == sight.end - sight.first ? span : text("{} of {}", visible, span),
                weigher.result().kind == QueryResult::Kind::poisoned ? ", and has a NaN score" : "");
  }

  std::string describe_slot(const Suspect& suspect) const {
    if (!reader_.paged || suspect.first != suspect.last) return "";
    const std::vector<int64_t> index =
        reader_.call["k_cache"].shape().index_of(reader_.line_of(head_, suspect.first), 0);
    return text(" (page {}, slot {})", index[0], index[1]);
  }

  static Terms sum_of_weights(const Terms& mean) {
    Terms sum(mean.vectors.rows(), 1);
    for (int64_t term = 0; term < mean.vectors.rows(); ++term)
      sum.vectors[term][0] = sum.weights[term] = mean.weights[term];
    sum.is_due = mean.is_due;
    sum.padding = mean.padding;
    return sum;
  }

  void add_heaviest(const Terms& terms, std::vector<Fact>& facts) const {
    const int64_t col = element_.tensor == "lse" ? 0 : element_.col;
    const auto share = [&](int64_t key) {
      return terms.is_due[key] ? std::fabs(terms.vectors[key][col]) : 0;
    };
    int64_t heaviest = 0;
    for (int64_t key = 0; key < places_; ++key) heaviest = share(key) > share(heaviest) ? key : heaviest;
    if (places_ > 0 && share(heaviest) > 0)
      facts.push_back(
          {"largest", text("the term of key {}, whose weight is {:.4g}", heaviest, terms.weights[heaviest])});
  }

  std::optional<Suspect> suspect_in(const Terms& terms, double lse) const {
    if (reader_.call.outputs == nullptr) return std::nullopt;
    const Tensor& output = reader_.call.outputs->at(element_.tensor);
    if (element_.tensor == "lse")
      return find_suspect(terms, std::array{std::exp(output.value(element_.line, element_.col) - lse)},
                          0x1p-16);
    std::vector<double> got(reader_.head_dim);
    output.get_values({element_.line, 0}, got);
    return find_suspect(terms, got, reader_.recipe.output.relative + reader_.recipe.weights.relative);
  }

  static Fact accuse(const Suspect& suspect, const std::string& terms, const std::string& owner) {
    constexpr std::array kFaults{"lost from", "added twice to", "leaked into"};
    return {.label = "suspect",
            .text = text("{} {} {} {}{}", terms, suspect.first == suspect.last ? "seems" : "seem",
                         kFaults[static_cast<int>(suspect.fault)], owner,
                         suspect.has_rivals ? ", though others fit too" : ""),
            .is_guess = true};
  }

  const Reader& reader_;
  const Element& element_;
  KeyHead head_;
  int64_t places_;
  ref::attention::KeysAndValues used_;
  ref::attention::KeysAndValues given_;
};

}  // namespace

std::vector<Fact> explain(const Call& call, const Element& element) {
  const Reader reader(call);
  if (element.tensor == "dk" || element.tensor == "dv") {
    const auto [head, key] = reader.key_at(element.line);
    return Explanation(reader, element, head).of_key(key);
  }
  const std::optional<Query> query = reader.query_at(element);
  if (!query) return {};
  return Explanation(reader, element, reader.key_head_of(*query)).of_query(*query);
}

}  // namespace lastbit::attention
