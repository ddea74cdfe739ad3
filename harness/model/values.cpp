#include <algorithm>
#include <array>

#include "harness/base/text.h"
#include "harness/model/preconditions.h"

namespace lastbit {
namespace {

struct Named {
  std::string_view name;
  Values values;
};

// A name comes before those that it implies, so that spell() needs the fewest.
constexpr std::array<Named, 7> kNamed{{{"pow2", Values::pow2},
                                       {"moderate", Values::moderate},
                                       {"finite", Values::finite},
                                       {"positive", Values::positive},
                                       {"masked", Values::masked},
                                       {"no_nan", Values::no_nan},
                                       {"any", Values::any}}};

}  // namespace

Values Values::parse(std::string_view words) {
  Values all;
  for (const std::string& word : split(words, ',')) {
    const auto* found = std::ranges::find(kNamed, join(words_of(lower_case(word)), " "), &Named::name);
    if (found == kNamed.end()) {
      fail("values cannot be '{}'. Legal values: {}, or a list of them such as finite,positive", word,
           join(kValuesNames));
    }
    all = all & found->values;
  }
  return all;
}

std::string Values::spell() const {
  std::vector<std::string> names;
  Values said;
  for (const auto& [name, values] : kNamed) {
    if (!implies(values) || said.implies(values)) continue;
    names.emplace_back(name);
    said = said & values;
  }
  return names.empty() ? "any" : join(names, ",");
}

}  // namespace lastbit
