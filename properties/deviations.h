// For a preset's deviations, which explain a wrong element only if the kernel returned what the library does.
#pragma once

#include <cmath>

#include "harness/model/op.h"

namespace lastbit {

// The code that a kernel returned for an element.
struct WrongCode {
  const Format& format;
  Code code;

  double value() const { return decode(format, code); }
  bool is(Code other) const { return code == other || (is_nan(format, code) && is_nan(format, other)); }
  bool is_rounded(double other, Overflow overflow) const { return is(encode(format, other, overflow)); }
};

inline Deviation deviation(std::string words,
                           std::function<bool(const Call&, const Element&, const WrongCode&)> gives) {
  return {std::move(words), [gives = std::move(gives)](const Call& call, const Element& element) {
            if (call.outputs == nullptr || !call.outputs->contains(element.tensor)) return false;
            const Tensor& output = call.outputs->at(element.tensor);
            return gives(call, element, {output.format(), output.at(element.line, element.col)});
          }};
}

}  // namespace lastbit
