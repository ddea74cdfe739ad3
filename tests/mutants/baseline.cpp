// The test that kernels usually get, for comparison (docs/evidence/zoo.md): lastbit-baseline PLUGIN CASE
// Normal random inputs on a few round shapes, judged with tolerances. Only the options are taken from CASE.
// The exit status is 0 if the kernel passes, 1 if it fails, and 2 if the test could not run.
#include <cmath>
#include <cstdio>

#include "harness/base/text.h"
#include "harness/campaign/backends.h"
#include "harness/draw/fill.h"
#include "harness/files/case_file.h"
#include "harness/judge/check.h"
#include "properties/ops.h"

namespace lastbit {
namespace {

struct Size {
  int64_t batch;
  int64_t rows;
  int64_t cols;
};
constexpr Size kSizes[] = {{1, 16, 48}, {2, 128, 128}, {1, 64, 1024}, {1, 8, 4096}};

void set_attention_extents(Params& params, const Size& size) {
  constexpr int64_t kPageSize = 16;
  const int64_t max_pages = size.cols / kPageSize;
  const std::pair<const char*, int64_t> extents[] = {{"heads", 4},
                                                     {"kv_heads", 2},
                                                     {"head_dim", 128},
                                                     {"rows", size.rows},
                                                     {"cols", size.cols},
                                                     {"tokens", size.batch * size.rows},
                                                     {"page_size", kPageSize},
                                                     {"max_pages", max_pages},
                                                     {"pages", size.batch * max_pages}};
  for (const auto& [name, value] : extents) {
    if (params.op().find(name)) params.set(name, value);
  }
  params.set("scale", params.default_at(params.op().index_of("scale")));
}

Case usual_case(Params params, const Size& size) {
  if (params.op().find("batch")) params.set("batch", size.batch);
  const bool is_product = params.op().find("m").has_value();
  if (params.op().find("heads")) {
    set_attention_extents(params, size);
  } else {
    params.set(is_product ? "m" : "rows", size.rows);
    params.set(is_product ? "k" : "cols", size.cols);
  }
  if (is_product) params.set("n", 256);
  if (is_product && params.op().find("groups")) params.set("groups", 4);
  Case test{params};
  Rng rng(size.cols);
  for (const TensorSpec& spec : test.specs()) {
    if (!spec.is_read()) continue;
    Tensor& input = test.inputs.emplace(spec.name, Tensor(*spec.format, spec.shape)).first->second;
    if (spec.format->is_integer() && !spec.fills.empty()) {
      spec.fills.front()(input, rng);  // Random lengths, masks and group sizes.
    } else if (spec.typical) {
      spec.typical(input, rng);
    } else if (!spec.is_written()) {
      fill_normal(input, rng);
    }
  }
  return test;
}

// TransformerEngine's tolerances, and Composable Kernel's for int8. Unlike theirs, these refuse a stray NaN.
// Long sums get KernelBench's.
bool is_close(const TensorSpec& spec, Code expected, Code actual, bool is_long_sum) {
  const Format& format = *spec.format;
  if (expected == actual) return true;
  const double want = decode(format, expected);
  const double got = decode(format, actual);
  if (spec.nan_bits_matter || format.kind == Format::Kind::power_of_two) return false;
  if (format.is_integer()) return format.storage_bits == 8 && std::fabs(got - want) <= 1;
  if (!std::isfinite(want) || !std::isfinite(got)) return std::isnan(want) && std::isnan(got);
  if (is_long_sum) return std::fabs(got - want) <= 0.01 + 0.01 * std::fabs(want);
  if (format != formats::f32 && std::abs(ordinal(format, actual) - ordinal(format, expected)) <= 1)
    return true;
  const auto [atol, rtol] = format == formats::f32    ? std::pair(1e-6, 5e-6)
                            : format == formats::f16  ? std::pair(1e-5, 1e-3)
                            : format == formats::bf16 ? std::pair(1e-5, 1e-2)
                                                      : std::pair(1e-2, 1e-2);
  return std::fabs(got - want) <= std::max(atol, rtol * std::fabs(want));
}

// Empty if the kernel passes.
std::string failure(const Case& test, Subject& subject) {
  const Expectations expected = expectations(test.call());
  Tensors outputs;
  try {
    outputs = compute(test, subject);
  } catch (const Error& error) {
    return error.what();
  }
  for (const TensorSpec& spec : test.specs()) {
    if (!spec.is_written()) continue;
    const Tensor& want = expected[spec.name].codes();
    const Tensor& got = outputs.at(spec.name);
    int64_t far = 0;
    want.for_each([&](int64_t line, int64_t col) {
      const bool is_long_sum = !has_our_kernel(test.op());
      if (is_long_sum && expected[spec.name].accepts(line, col, got.at(line, col)) &&
          expected[spec.name].is_open(line, col))
        return;  // Padding.
      far += is_close(spec, want.at(line, col), got.at(line, col), is_long_sum) ? 0 : 1;
    });
    if (far > 0) return text("{} of {} out of tolerance", counted(far, "element"), spec.name);
  }
  return "";
}

int run(const std::string& plugin, const std::string& case_path) {
  const Params params = load_case(all_ops(), case_path).test.params;
  std::vector<std::string> backends;
  if (has_our_kernel(params.op())) backends = {"emu", "emu64"};
  const OpenedSubjects opened = open_subjects(all_ops(), backends, plugin);
  for (const Size& size : kSizes) {
    const Case test = usual_case(params, size);
    for (const auto& subject : opened.subjects) {
      const std::string cause = failure(test, *subject);
      if (cause.empty()) continue;
      std::puts(text("{}: {}", test.shape().describe(), cause).c_str());
      return 1;
    }
  }
  return 0;
}

}  // namespace
}  // namespace lastbit

int main(int argc, char** argv) {
  try {
    if (argc != 3) lastbit::fail("usage: lastbit-baseline PLUGIN CASE");
    return lastbit::run(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lastbit-baseline: %s\n", error.what());
    return 2;
  }
}
