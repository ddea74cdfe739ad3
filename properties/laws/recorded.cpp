// The reference against what other implementations returned (tests/vectors).
#include <gtest/gtest.h>

#include <cmath>

#include "harness/base/json.h"
#include "harness/base/text.h"
#include "harness/files/input_files.h"
#include "harness/judge/check.h"
#include "properties/ops.h"
#include "reference/cast.h"

namespace lastbit::laws {
namespace {

const std::string kTorchaoFile = LASTBIT_VECTORS "/torchao_blocks.safetensors";

void expect_matches_table(const std::string& title, const Json& runs) {
  const bool hardware = title.starts_with("NVIDIA");
  const bool ml_dtypes = title.starts_with("ml_dtypes");
  const Param& to = find_op(all_ops(), "cast").param("to");
  const Format& format = *find_format(to.spell(to.parse(title.substr(title.find_last_of("./") + 1))));
  const auto ours = [&](Code input) {
    return ref::cast(formats::f32, input, format, hardware ? Overflow::saturate : Overflow::special,
                     Round::nearest);
  };
  const auto expect_agrees = [&](Code input, Code recorded) {
    const double value = decode(formats::f32, input);
    if (ml_dtypes && std::isnan(value) && !format.has_nan()) {
      EXPECT_EQ(decode(format, recorded), 0) << title;
      EXPECT_EQ(ours(input), format.max_code()) << title;
    } else if (ml_dtypes && format == formats::e8m0 && value <= 0) {
      EXPECT_EQ(recorded, 0xFF) << title;
      EXPECT_EQ(ours(input), value == 0 ? 0 : ours(input & 0x7FFFFFFF)) << title;
    } else if (is_nan(format, recorded)) {
      EXPECT_TRUE(is_nan(format, ours(input))) << title << " " << std::hex << input;
    } else {
      EXPECT_EQ(ours(input), recorded) << title << " " << std::hex << input;
    }
  };
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const auto first = runs[i][0].get<Code>();
    const Code last = i + 1 < runs.size() ? runs[i + 1][0].get<Code>() - 1 : UINT32_MAX;
    for (const Code input : {first, first + (last - first) / 2, last})
      expect_agrees(input, runs[i][1].get<Code>());
  }
}

TEST(Recorded, BothEndsOfEveryRunOfEveryConversionTable) {
  const InputFile file(LASTBIT_VECTORS "/conversions.json");
  const Json tables = parse_json(file.read_text(0, file.size()));
  ASSERT_EQ(tables.size(), 15);
  for (const auto& [title, runs] : tables.items()) expect_matches_table(title, runs);
}

Tensor read_recorded(const std::string& name, const Tensor& like) {
  const std::vector<StoredTensor> stored = open_tensor_file(kTorchaoFile);
  return std::ranges::find(stored, name, &StoredTensor::name)->read(like.format(), like.shape());
}

// Returns how many blocks show torchao's known deviation.
int expect_matches_torchao(const std::string& set, const std::string& type, const std::string& to,
                           const std::string& rule) {
  const Space space(find_op(all_ops(), "mx_quantize"), {"to=" + to, "rule=" + rule});
  const Case test =
      given_cases(space, open_inputs(*space.op, {text("{}:{}/{}/x", kTorchaoFile, set, type)}, false))
          .cases.front()
          .load();
  const Tensors ours = reference_outputs(test);
  const std::string prefix = text("{}/{}/{}/{}/", set, type, to, rule);
  const Tensor& q = ours.at("q_rows");
  const Tensor& scales = ours.at("scales_rows");
  const Tensor their_q = read_recorded(prefix + "q", q);
  const Tensor their_scales = read_recorded(prefix + "scales", scales);
  int deviations = 0;
  scales.for_each([&](int64_t row, int64_t block) {
    if (rule == "even" && their_scales.at(row, block) == 255 && scales.at(row, block) != 255) {
      EXPECT_EQ(scales.at(row, block), 255 - q.format().emax()) << prefix;
      ++deviations;
      return;
    }
    EXPECT_EQ(scales.at(row, block), their_scales.at(row, block)) << prefix << row << ", " << block;
    for (int64_t col = 32 * block; col < 32 * block + 32; ++col) {
      const bool both_nan = is_nan(q.format(), q.at(row, col)) && is_nan(q.format(), their_q.at(row, col));
      EXPECT_TRUE(both_nan || q.at(row, col) == their_q.at(row, col)) << prefix << row << ", " << col;
    }
  });
  return deviations;
}

TEST(Recorded, TorchaoBlocks) {
  int compared = 0;
  int deviations = 0;
  for (const StoredTensor& stored : open_tensor_file(kTorchaoFile)) {
    const std::vector<std::string> parts = split(stored.name, '/');
    if (parts.size() != 5 || parts[4] != "q") continue;
    deviations += expect_matches_torchao(parts[0], parts[1], parts[2], parts[3]);
    ++compared;
  }
  EXPECT_EQ(compared, 56);
  EXPECT_GT(deviations, 0) << "the known deviation of `even` is no longer exercised";
}

TEST(Recorded, TorchaoSwizzledScales) {
  const Space space(find_op(all_ops(), "mx_quantize"), {"scale_layout=swizzled"});
  for (const char* type : {"f32", "bf16"}) {
    const Case test =
        given_cases(space, open_inputs(*space.op, {text("{}:finite/{}/x", kTorchaoFile, type)}, false))
            .cases.front()
            .load();
    const Tensor ours = reference_outputs(test).at("scales_rows");
    EXPECT_TRUE(ours == read_recorded(text("finite/{}/e4m3/rceil/scales_swizzled", type), ours)) << type;
  }
}

TEST(Recorded, TorchaoNvfp4) {
  const Space space(find_op(all_ops(), "nvfp4_quantize"), {"preset=torchao"});
  for (const char* type : {"f32", "bf16"}) {
    const std::string prefix = text("nvfp4/{}/", type);
    const std::vector<std::string> inputs{text("{}:{}x", kTorchaoFile, prefix),
                                          text("tensor_scale={}:{}tensor_scale", kTorchaoFile, prefix)};
    const Case test = given_cases(space, open_inputs(*space.op, inputs, false)).cases.front().load();
    const Tensors ours = reference_outputs(test);
    for (const char* name : {"scales", "q"})
      EXPECT_TRUE(ours.at(name) == read_recorded(prefix + name, ours.at(name))) << prefix << name;
  }
}

}  // namespace
}  // namespace lastbit::laws
