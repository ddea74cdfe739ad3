// What judging causal attention takes, as rows and keys double: lastbit-attention-memory [LARGEST]
#include <sys/resource.h>

#include <cstdio>
#include <ctime>

#include "harness/base/text.h"
#include "harness/draw/draw_input.h"
#include "harness/model/case.h"
#include "properties/ops.h"

int main(int argc, char** argv) try {
  using namespace lastbit;
  std::puts("| rows and keys | peak MB | f32 scores would take | CPU seconds |\n|---|---|---|---|");
  for (int64_t size = 1024; size <= (argc > 1 ? std::stoll(argv[1]) : 16'384); size *= 2) {
    const Space space(find_op(all_ops(), "attention"),
                      {text("rows={}", size), text("cols={}", size), "head_dim=64", "causal=1"});
    Case test{space.simplest()};
    Rng rng(0);
    test.inputs = typical_inputs(test.specs(), rng);
    const std::clock_t start = std::clock();
    expectations(test.call());
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    std::puts(text("| {} | {} | {} | {:.2f} |", with_commas(size), usage.ru_maxrss >> 10, size * size >> 18,
                   seconds)
                  .c_str());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "lastbit-attention-memory: %s\n", error.what());
  return 2;
}
