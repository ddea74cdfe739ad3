// libFuzzer targets for the parsers: fuzz-parsers --parser=NAME CORPUS. Whatever the input, a parser either
// succeeds or throws Error.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "harness/base/text.h"
#include "harness/files/case_file.h"
#include "harness/files/tensor_file.h"
#include "harness/model/formula.h"
#include "harness/model/space.h"

namespace lastbit {
namespace {

// One op with every kind of parameter and tensor, since the real ones would bring in all the references.
const Op& sample_op() {
  static const Op op{.name = "sample",
                     .params = {extent("batch", {}, ""), extent("rows", {}, ""), extent("cols", {}, ""),
                                choice("dtype", {"f32", "bf16", "e2m1"}, ""),
                                integer("window", {-1}, -1, Value{1} << 48, ""),
                                real("scale", {1}, 0, 1e30F, ""), seed("seed", ""), on_off("mask", "")},
                     .presets = {{"wide", {"dtype=bf16", "window=8"}, ""}},
                     .tensors =
                         [](const Params& params) {
                           const Shape shape = Shape::of(params["batch"], params["rows"], params["cols"]);
                           TensorSpecs specs{{"x", Role::input, &params.format("dtype"), shape},
                                             {"y", Role::output, &formats::f32, Shape::of(shape.cols)}};
                           if (params.on("mask")) specs.push_back({"mask", Role::input, &formats::u8, shape});
                           return specs;
                         },
                     .axes = [](const Params&) { return Axes{{"rows", 2}}; }};
  return op;
}

void require(bool holds) {
  if (!holds) std::abort();
}

// The file is in the current folder, beside the shards that an index may name.
void parse_tensor_file(std::string_view bytes) {
  static const std::string path = text("input-{}", getpid());
  std::remove(path.c_str());
  std::ofstream(path, std::ios::binary) << bytes;
  for (const StoredTensor& stored : open_tensor_file(path)) {
    if (stored.format == nullptr) continue;
    int64_t elements = 1;
    for (const int64_t length : stored.dims) elements *= length;
    stored.read(*stored.format, Shape::of(elements));
  }
}

// A few bytes may honestly ask for a large tensor of zeros, which only wastes the fuzzer's time.
bool asks_for_a_long_run(std::string_view json) {
  const auto is_long = [](const std::string& rest) {
    return std::min(rest.find_first_not_of("0123456789"), rest.size()) > 4;
  };
  return std::ranges::any_of(split(json, '*'), is_long);
}

void parse_case(std::string_view json) {
  if (asks_for_a_long_run(json)) return;
  const SavedCase saved = from_json({&sample_op(), 1}, json);
  try {
    require(from_json({&sample_op(), 1}, to_json(saved)).test == saved.test);
  } catch (const Error& error) {
    std::fputs(error.what(), stderr);
    std::abort();
  }
}

void parse_settings(std::string_view words) {
  const Space space(sample_op(), words_of(words));
  const Params params = space.simplest();
  for (std::size_t i = 0; i < space.constraints.size(); ++i) {
    const Param& param = sample_op().params[i];
    const ValueSet& given = space.constraints[i];
    require(param.parse(param.spell(params.at(i))) == params.at(i));
    require(given.empty() || (given.contains(params.at(i)) && given.contains(given[given.size() - 1])));
  }
}

void parse_formula(std::string_view source) {
  for (const Formula& dim : TensorFormula::parse(source).dims) {
    for (const int64_t size : {int64_t{0}, int64_t{7}, int64_t{1} << 48}) {
      const auto value = dim.value([&](const std::string&) { return size; });
      require(!value || std::abs(*value) <= int64_t{1} << 48);
    }
    for (const auto& [name, divisor] : dim.divisions()) require(std::ranges::count(dim.names(), name) > 0);
  }
}

// The four kinds of tensor file share an entry point, and differ in their corpus.
const std::map<std::string, void (*)(std::string_view)> kParsers{
    {"safetensors", parse_tensor_file}, {"npy", parse_tensor_file}, {"npz", parse_tensor_file},
    {"index", parse_tensor_file},       {"case", parse_case},       {"settings", parse_settings},
    {"formula", parse_formula}};

void (*chosen)(std::string_view) = nullptr;

}  // namespace
}  // namespace lastbit

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (const char* argument : std::span(*argv, *argc)) {
    for (const auto& [name, parse] : lastbit::kParsers) {
      if (argument == "--parser=" + name) lastbit::chosen = parse;
    }
  }
  if (lastbit::chosen != nullptr) return 0;
  std::fputs("give --parser=safetensors|npy|npz|index|case|settings|formula\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    lastbit::chosen({reinterpret_cast<const char*>(data), size});
  } catch (const lastbit::Error&) {
    return 0;
  }
  return 0;
}
