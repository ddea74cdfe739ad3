#include "harness/report/edge_coverage.h"

#include <algorithm>
#include <array>

#include "harness/base/text.h"

namespace lastbit {
namespace {

enum ValueClass { kZero, kMinusZero, kSubnormal, kNormal, kLargest, kInf, kNan, kClassCount };

ValueClass class_of(const Format& format, Code code) {
  const Code magnitude = code & format.magnitude_mask();
  const bool negative = (code & format.sign_bit()) != 0;
  if (magnitude == 0) return !negative ? kZero : format.has_minus_zero() ? kMinusZero : kNan;
  if (magnitude < format.max_code()) return magnitude >> format.fraction_bits == 0 ? kSubnormal : kNormal;
  if (magnitude == format.max_code()) return kLargest;
  return format.has_inf() && magnitude == format.max_code() + 1 ? kInf : kNan;
}

Tally tally_classes(const Tensor& tensor) {
  const Format& format = tensor.format();
  std::array<bool, kClassCount> met{};
  tensor.for_each([&](int64_t line, int64_t col) { met[class_of(format, tensor.at(line, col))] = true; });
  Tally tally;
  for (int value = 0; value < kClassCount; ++value) tally[value] = met[value] ? 1 : 0;
  if (!format.has_minus_zero()) tally.erase(kMinusZero);
  if (!format.has_inf()) tally.erase(kInf);
  if (!format.has_nan()) tally.erase(kNan);
  return tally;
}

Tally tally_exponents(const Tensor& tensor) {
  const Format& format = tensor.format();
  std::array<bool, 256> met{};
  tensor.for_each([&](int64_t line, int64_t col) {
    met[(tensor.at(line, col) & format.magnitude_mask()) >> format.fraction_bits] = true;
  });
  Tally tally;
  for (int byte = 0; byte < std::ssize(met); ++byte) tally.emplace_hint(tally.end(), byte, met[byte] ? 1 : 0);
  return tally;
}

void count_remainder(Tally& tally, int64_t value, int modulus, int64_t step) {
  if (std::ssize(tally) < modulus / step) {
    for (int64_t rest = 0; rest < modulus; rest += step) tally.try_emplace(static_cast<int>(rest));
  }
  ++tally[static_cast<int>(value % modulus)];
}

bool holds_scale_bytes(const TensorSpec& spec) {
  return spec.format->exponent_bits == 8 && (spec.is_scale || *spec.format == formats::e8m0);
}

std::string describe_counts(const EdgeCoverage::Tallies& tallies, const std::string& suffix) {
  std::vector<std::string> parts;
  for (const auto& [name, tally] : tallies) {
    const auto met = std::ranges::count_if(tally, [](const auto& entry) { return entry.second > 0; });
    parts.push_back(text("{} {} of {}", name, met, tally.size()));
  }
  return parts.empty() ? "" : join(parts) + suffix;
}

std::string describe_classes(const EdgeCoverage::Tallies& tallies) {
  std::vector<std::string> parts;
  for (const auto& [name, tally] : tallies) {
    std::vector<std::string> missed;
    for (const auto& [value, cases] : tally) {
      if (cases == 0) missed.push_back(EdgeCoverage::kClassNames.at(value));
    }
    parts.push_back(missed.empty() ? text("{} all {} classes", name, tally.size())
                                   : text("{} never {}", name, join(missed, " or ")));
  }
  return join(parts);
}

}  // namespace

const std::vector<std::string> EdgeCoverage::kClassNames{"+0",      "-0",  "subnormal", "normal",
                                                         "largest", "Inf", "NaN"};

const std::vector<EdgeCoverage::Part> EdgeCoverage::kParts{{"tails", &EdgeCoverage::tails},
                                                           {"offsets", &EdgeCoverage::offsets},
                                                           {"pitches", &EdgeCoverage::pitches},
                                                           {"scale_bytes", &EdgeCoverage::scale_bytes},
                                                           {"value_classes", &EdgeCoverage::value_classes}};

EdgeCoverage::EdgeCoverage(const Case& test) {
  if (test.shape().elements() == 0) return;
  for (const TensorSpec& spec : test.specs()) {
    if (!spec.is_read() || spec.shape.elements() == 0) continue;
    const Tensor& input = test.inputs.at(spec.name);
    if (holds_scale_bytes(spec)) scale_bytes[spec.name] = tally_exponents(input);
    if (spec.format->kind == Format::Kind::floating) value_classes[spec.name] = tally_classes(input);
  }
}

void EdgeCoverage::add_geometry(const Case& test, const TensorSpecs& called) {
  if (called.front().shape.elements() == 0) return;
  const Params params = test.zero_gaps.applied_to(test.params);
  for (const std::string& extent : tiled_extents(params))
    count_remainder(tails[extent], params[extent], kTailModulus, 1);
  for (const TensorSpec& spec : called) {
    if (spec.shape.elements() == 0) continue;
    const Format& format = *spec.format;
    const Layout layout = test.layout(spec.name);
    count_remainder(offsets[spec.name], layout.offset_bytes(format), kAlignmentModulus, unit_bytes(format));
    if (spec.shape.lines() > 1) {
      count_remainder(pitches[spec.name], layout.pitch_of(format, spec.shape), kAlignmentModulus,
                      unit_bytes(format));
    }
  }
}

void EdgeCoverage::add_outputs(const Case& test, const Tensors& outputs) {
  for (const TensorSpec& spec : test.specs()) {
    if (spec.is_written() && holds_scale_bytes(spec))
      scale_bytes[spec.name] = tally_exponents(outputs.at(spec.name));
  }
}

EdgeCoverage& EdgeCoverage::operator+=(const EdgeCoverage& other) {
  for (const Part& part : kParts) {
    for (const auto& [name, tally] : other.*part.tallies) {
      Tally& sum = (this->*part.tallies)[name];
      for (const auto& [value, cases] : tally) sum[value] += cases;
    }
  }
  return *this;
}

std::vector<Fact> EdgeCoverage::describe() const {
  const std::string alignment = text(" (bytes modulo {})", kAlignmentModulus);
  std::vector<Fact> facts{{"tails", describe_counts(tails, text(" (modulo {})", kTailModulus))},
                          {"offsets", describe_counts(offsets, alignment)},
                          {"pitches", describe_counts(pitches, alignment)},
                          {"scales", describe_counts(scale_bytes, " (exponent bytes)")},
                          {"values", describe_classes(value_classes)}};
  std::erase_if(facts, [](const Fact& fact) { return fact.text.empty(); });
  return facts;
}

}  // namespace lastbit
