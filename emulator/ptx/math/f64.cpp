// Correctly rounded arithmetic on f64.
#include "f64.h"

#include "handlers.h"

namespace lb::ptx {
namespace {

template <class F>
Handler on_doubles(Modifiers m, F) {
  return rounding_as(m, [] { return lane_by_lane(F{}); });
}

Handler f64_handler(std::string_view name, Modifiers m) {
  using D = double;
  if (name == "add") return on_doubles(m, [](D a, D b) { return with_gpu_nan(a + b, {b, a}); });
  if (name == "sub") return on_doubles(m, [](D a, D b) { return with_gpu_nan(a - b, {b, a}); });
  if (name == "mul") return on_doubles(m, [](D a, D b) { return with_gpu_nan(a * b, {b, a}); });
  if (name == "div") return on_doubles(m, [](D a, D b) { return with_gpu_nan(a / b, {a, b}); });
  if (name == "rcp") return on_doubles(m, [](D a) { return with_gpu_nan(1 / a, {a}); });
  if (name == "sqrt") return on_doubles(m, [](D a) { return with_gpu_nan(std::sqrt(a), {a}); });
  if (name == "min") return lane_by_lane([](D a, D b) { return with_gpu_nan(emu::smaller(a, b), {b}); });
  if (name == "max") return lane_by_lane([](D a, D b) { return with_gpu_nan(emu::larger(a, b), {b}); });
  if (name == "abs") return lane_by_lane([](D a) { return with_gpu_nan(std::fabs(a), {a}); });
  if (name == "neg") return lane_by_lane([](D a) { return with_gpu_nan(-a, {a}); });
  if (name == "copysign") return lanewise([](D a, D b) { return std::copysign(b, a); });
  return on_doubles(m, [](D a, D b, D c) { return with_gpu_nan(std::fma(a, b, c), {b, c, a}); });
}

}  // namespace

Handler decode_f64_arithmetic(Decoder& d) {
  const std::optional<Arity> arity = arity_of(d.mnemonic());
  if (!arity || !d.take("f64")) return nullptr;
  const Modifiers m{.rounding = rounding_of(d, *arity)};
  if (d.mnemonic() == "rcp") d.take("ftz");  // ptxas accepts and ignores it.
  d.set_mode(m);
  uniform_operands(d, Type::f64, arity->sources);
  return f64_handler(d.mnemonic(), m);
}

}  // namespace lb::ptx
