#include "harness/shrink/shrink.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "harness/base/stopwatch.h"
#include "harness/draw/fill.h"
#include "harness/model/legal_inputs.h"
#include "harness/shrink/reshape.h"
#include "harness/shrink/simpler_layouts.h"

namespace lastbit {
namespace {

// Up to this many non-zero elements are simplified one by one.
constexpr int64_t kFewElements = 12;
// Beyond this many elements, each attempt is dear.
constexpr int64_t kCheapElements = 4096;

// Orders codes from simple to not: 1 first, then short fractions, exponents near 0, positive signs.
auto complexity(const Format& format, Code code) {
  const Code magnitude = code & format.magnitude_mask();
  const Code fraction = format.is_integer() ? magnitude : magnitude & ((Code{1} << format.fraction_bits) - 1);
  const int exponent =
      format.is_integer() ? 0 : static_cast<int>(magnitude >> format.fraction_bits) - format.bias;
  return std::tuple(std::popcount(fraction), std::abs(exponent), code);
}

std::vector<Code> simpler_codes(const Format& format, Code code) {
  const Code one = encode(format, 1, Overflow::saturate);
  const int fraction_bits = format.is_integer() ? format.code_bits - 1 : format.fraction_bits;
  const Code fraction_mask = (Code{1} << fraction_bits) - 1;
  const Code rest = code & (fraction_mask | format.sign_bit());
  std::vector<Code> codes{one, code & format.magnitude_mask(), code & ~fraction_mask};
  if (!format.is_integer()) {
    const int field = static_cast<int>((code & format.magnitude_mask()) >> fraction_bits);
    for (const int nearer :
         {format.bias, (field + format.bias) / 2, field + (field < format.bias ? 1 : -1)}) {
      codes.push_back((rest | static_cast<Code>(nearer) << fraction_bits) & format.storage_mask());
    }
  }
  for (int bits = fraction_bits / 2; bits > 1; bits /= 2) codes.push_back(code >> bits << bits);
  for (int bit = 0; bit < fraction_bits; ++bit) codes.push_back(code & ~(Code{1} << bit));
  std::erase_if(
      codes, [&](Code other) { return other == 0 || complexity(format, other) >= complexity(format, code); });
  return codes;
}

class Candidates {
 public:
  Candidates(std::shared_ptr<const Case> from, const Space& space) : from_(std::move(from)), space_(space) {}

  std::vector<Candidate> all() && {
    const std::vector<Param>& params = from_->op().params;
    for (const std::size_t i : from_->op().extents()) crop_extent(i);
    for (std::size_t i = 0; i < params.size(); ++i) {
      if (params[i].kind != Param::Kind::extent) reset_param(i);
    }
    reset_layouts();
    for (const ZeroGaps& zero_gaps : from_->zero_gaps.shorter(from_->params))
      edit([zero_gaps](Case& next) { next.zero_gaps = zero_gaps; });
    if (from_->thread_order != 0) edit([](Case& next) { next.thread_order = 0; });
    if (from_->config.turn != 0) edit([](Case& next) { next.config.turn = 0; });
    const TensorSpecs specs = from_->specs();
    for (const auto& [name, tensor] : from_->inputs) {
      const TensorSpec& spec = *std::ranges::find(specs, name, &TensorSpec::name);
      if (!spec.own_draw || spec.mend) simplify_data(name, tensor);
    }
    fold_extents();
    return std::move(list_);
  }

 private:
  void edit(std::function<void(Case&)> change) {
    list_.emplace_back([from = from_, change = std::move(change)] {
      Case next = *from;
      change(next);
      return next;
    });
  }

  std::optional<Params> clamped(std::size_t index, Value value) const {
    Params params = from_->params;
    params.set(index, value);
    return space_.clamp(params);
  }

  void reshape(const Params& params, bool keep_end) {
    list_.emplace_back([from = from_, params, values = space_.values, keep_end] {
      return with_params(*from, params, values, keep_end);
    });
  }

  void crop_extent(std::size_t index) {
    const Value old = from_->params.at(index);
    if (old <= 1) return;
    // Cuts of a power of two keep blocks and vectors aligned as they were.
    std::vector<Value> sizes{1, 2, old / 2};
    for (auto cut = static_cast<Value>(std::bit_floor<std::uint64_t>(old - 1)); cut > 0; cut /= 2) {
      sizes.push_back(old - cut);
    }
    std::vector<Value> tried;
    for (const Value size : sizes) {
      auto params = clamped(index, size);
      if (!params && size > 0) params = space_.resized(from_->params, index, size);
      if (size < 1 || !params || params->at(index) >= old || std::ranges::count(tried, params->at(index)) > 0)
        continue;
      tried.push_back(params->at(index));
      reshape(*params, false);
      reshape(*params, true);
    }
  }

  // A fault that needs many elements seldom needs many rows.
  void fold_extents() {
    const std::vector<std::size_t> extents = from_->op().extents();
    for (std::size_t outer = 0; outer < extents.size() && from_->zero_gaps.empty(); ++outer) {
      const Value count = from_->params.at(extents[outer]);
      for (std::size_t inner = outer + 1; inner < extents.size() && count > 1; ++inner) {
        Params params = from_->params;
        params.set(extents[outer], 1);
        params.set(extents[inner], count * params.at(extents[inner]));
        if (space_.clamp(params) != params || Case{params}.shape().elements() != from_->shape().elements())
          continue;
        fold(params);
        if (from_->shape().lines() <= 2 || cost_of(from_->params) > kCheapElements) continue;
        // A thread takes a row or a run of columns, so it may take a longer row to reach the same thread.
        params.set(extents[inner], params.at(extents[inner]) * (from_->shape().cols < 8 ? 32 : 4));
        if (space_.clamp(params) == params) fold(params);
      }
    }
  }

  void fold(const Params& params) {
    list_.emplace_back(
        [from = from_, params, values = space_.values] { return folded(*from, params, values); });
  }

  void reset_param(std::size_t index) {
    const Value old = from_->params.at(index);
    const Value fallback = space_.default_at(from_->params, index);
    if (old == fallback) return;
    std::vector<Value> values{fallback};
    const Param::Kind kind = from_->op().params[index].kind;
    if (kind == Param::Kind::integer && old > 1) values.insert(values.end(), {1, old / 2, old - 1});
    if (kind == Param::Kind::seed) values.push_back(static_cast<Value>(old & (old - std::uint64_t{1})));
    for (const Value value : values) {
      const auto params = clamped(index, value);
      if (params && params->at(index) == value) reshape(*params, false);
    }
  }

  void reset_layouts() {
    for (const auto& [name, old] : from_->layouts) {
      for (const Layout& layout : simpler_layouts(old, space_.layouts.of(name)))
        edit([name = name, layout](Case& next) { next.layouts[name] = layout; });
    }
  }

  // Sets the elements at positions first..last-1, in row-major order, to `code`.
  void overwrite(const std::string& name, int64_t first, int64_t last, Code code) {
    edit([=](Case& next) {
      Tensor& tensor = next.inputs.at(name);
      const int64_t cols = tensor.shape().cols;
      const unsigned repeated = next.layout(name).nesting.repeated;
      for (int64_t at = first; at < last; ++at) tensor.set(at / cols, at % cols, code);
      // Of the elements that share memory, only the first can be set.
      repeat_along(repeated, tensor);
    });
  }

  // In every input of this shape at once, as their elements go together. Only to a place that is blank in
  // all.
  void move_element(const Shape& shape, int64_t from, int64_t to) {
    const int64_t cols = shape.cols;
    for (const auto& [name, tensor] : from_->inputs) {
      if (tensor.shape() == shape &&
          tensor.at(to / cols, to % cols) != blank_code(tensor.format(), space_.values.of(name)))
        return;
    }
    edit([=, values = space_.values](Case& next) {
      for (auto& [name, tensor] : next.inputs) {
        if (tensor.shape() != shape) continue;
        tensor.set(to / cols, to % cols, tensor.at(from / cols, from % cols));
        tensor.set(from / cols, from % cols, blank_code(tensor.format(), values.of(name)));
      }
    });
  }

  void simplify_data(const std::string& name, const Tensor& tensor) {
    const Format& format = tensor.format();
    const int64_t cols = tensor.shape().cols;
    const Code one = encode(format, 1, Overflow::saturate);
    const Values values = space_.values.of(name);
    const Code blank = blank_code(format, values);
    std::vector<int64_t> marked;
    bool only_ones = true;
    tensor.for_each([&](int64_t line, int64_t col) {
      const Code code = tensor.at(line, col);
      if (code != blank) marked.push_back(line * cols + col);
      only_ones &= code == blank || code == one;
    });
    const int64_t count = std::ssize(marked);
    for (int64_t parts = 1; parts < 2 * std::min<int64_t>(count, 64); parts *= 2) {
      for (int64_t part = 0; part < parts; ++part) {
        const int64_t first = count * part / parts;
        const int64_t last = count * (part + 1) / parts;
        if (last > first) overwrite(name, marked[first], marked[last - 1] + 1, blank);
      }
    }
    if (count > kFewElements) {
      if (only_ones) return;
      return edit([=](Case& next) {
        Tensor& data = next.inputs.at(name);
        data.generate([&](int64_t line, int64_t col) { return data.at(line, col) == blank ? blank : one; });
      });
    }
    for (const int64_t at : marked) {
      const Code code = tensor.at(at / cols, at % cols);
      // Moving a value forward lets a crop follow. It may have to keep its column, or its place in a vector.
      const int64_t col = at % cols;
      const int64_t rank = std::ranges::lower_bound(marked, at) - marked.begin();
      const std::set<int64_t> places{
          rank, col, col + cols, at - col, at - col + 1, at - col + col % 32, at - col + col / 2, at - 1};
      for (const int64_t place : places) {
        if (place >= 0 && place < at) move_element(tensor.shape(), at, place);
      }
      for (const Code simpler : simpler_codes(format, code)) {
        if (satisfies(format, simpler, values)) overwrite(name, at, at + 1, simpler);
      }
    }
  }

  std::shared_ptr<const Case> from_;
  const Space& space_;
  std::vector<Candidate> list_;
};

}  // namespace

Code blank_code(const Format& format, Values values) {
  return format.kind == Format::Kind::power_of_two ? encode(format, 1, Overflow::saturate)
                                                   : restricted(format, 0, values);
}

std::vector<Candidate> smaller(const std::shared_ptr<const Case>& from, const Space& space) {
  std::vector<Candidate> all = Candidates(from, space).all();
  for (Candidate& candidate : all)
    candidate = [from, make = std::move(candidate)] { return kept_legal(*from, make()); };
  return all;
}

Shrunk shrink(Case failing, const Space& space, const std::function<bool(const Case&)>& still_fails,
              double seconds) {
  const Stopwatch watch;
  auto best = std::make_shared<const Case>(std::move(failing));
  std::vector<Candidate> candidates = smaller(best, space);
  // After a success it goes on from the same place, as the bolder candidates before it have just failed.
  // A large case that has just been halved is the exception: only more cropping makes its attempts cheap.
  std::size_t next = 0;
  for (std::size_t failures = 0; failures < candidates.size();) {
    if (watch.seconds() > seconds) return {*best, false};
    next %= candidates.size();
    Case candidate = candidates[next]();
    if (candidate != *best && still_fails(candidate)) {
      const int64_t elements = cost_of(candidate.params);
      if (elements > kCheapElements && elements <= cost_of(best->params) / 2) next = 0;
      best = std::make_shared<const Case>(std::move(candidate));
      candidates = smaller(best, space);
      failures = 0;
    } else {
      ++failures;
      ++next;
    }
  }
  return {*best, true};
}

}  // namespace lastbit
