// Judging a matrix product of exact inputs, beside Eigen's f32 product: lastbit-matmul-speed [SIZE]
// Both are in CPU time, since the judge uses every core. No row repeats, which would spare the judge its
// work.
#include <Eigen/Core>
#include <cstdio>
#include <ctime>

#include "harness/base/text.h"
#include "harness/judge/check.h"
#include "harness/judge/judge.h"
#include "harness/model/space.h"
#include "properties/ops.h"

namespace lastbit {
namespace {

double cpu_seconds_of(const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

int run(const std::string& size) {
  Case test{Space(find_op(all_ops(), "matmul"), {"m=" + size, "n=" + size, "k=" + size}).simplest()};
  const int64_t length = test.params["k"];
  const auto bf16 = [](float value) { return encode(formats::bf16, value, Overflow::special); };
  Rng rng(0);
  std::map<std::string, Eigen::MatrixXf> columns;
  for (const char* name : {"a", "b"}) {
    Eigen::MatrixXf& signs = columns[name] = Eigen::MatrixXf(length, length);
    test.inputs.try_emplace(name, formats::bf16, Shape::of(length, length))
        .first->second.generate(
            [&](int64_t row, int64_t col) { return bf16(signs(col, row) = rng.pick({-1.0F, 1.0F})); });
  }
  Eigen::MatrixXf product(length, length);
  const double eigen = cpu_seconds_of([&] { product.noalias() = columns["b"].transpose() * columns["a"]; });

  Tensors outputs;
  outputs.try_emplace("y", formats::bf16, Shape::of(length, length))
      .first->second.generate([&](int64_t row, int64_t col) { return bf16(product(col, row)); });
  bool is_right = false;
  const double ours = cpu_seconds_of(
      [&] { is_right = !judge(test, expectations(test.call(&outputs)), {&outputs, Poison::ones}); });
  std::puts(
      text("Eigen {:.2f} s, lastbit {:.2f} s: {:.2f} times as long", eigen, ours, ours / eigen).c_str());
  return is_right ? 0 : 1;
}

}  // namespace
}  // namespace lastbit

int main(int argc, char** argv) {
  try {
    return lastbit::run(argc > 1 ? argv[1] : "4096");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lastbit-matmul-speed: %s\n", error.what());
    return 2;
  }
}
