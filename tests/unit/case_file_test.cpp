#include "harness/files/case_file.h"

#include <gtest/gtest.h>

#include "harness/base/text.h"
#include "harness/draw/draw.h"
#include "harness/judge/arena.h"
#include "harness/judge/check.h"
#include "properties/ops.h"

namespace lastbit {
namespace {

std::vector<std::uint8_t> memory_of(const Case& test) {
  const Invocation invocation = plan_invocation(test, Poison::large);
  std::vector<std::uint8_t> arena(invocation.arena_bytes);
  write_arena(test, invocation, Poison::large, arena);
  return arena;
}

TEST(CaseFile, ADrawnCaseComesBackByteForByte) {
  for (const Op& op : all_ops()) {
    for (int index = 0; index < 150; ++index) {
      const Case test = draw(Space(op), 1, index);
      if (cost_of(test.params) > 50'000) continue;  // Slow, and no different.
      const SavedCase saved{test, reference_outputs(test), "a \"note\"\n", "a source"};
      const SavedCase loaded = from_json(all_ops(), to_json(saved));
      ASSERT_EQ(loaded.test.params, test.params);
      ASSERT_EQ(loaded.test.thread_order, test.thread_order);
      ASSERT_TRUE(memory_of(loaded.test) == memory_of(test)) << op.name << " " << index;
      ASSERT_TRUE(loaded.expected == saved.expected);
      ASSERT_EQ(to_json(loaded), to_json(saved));
    }
  }
}

// Users have stored files like this one. It must open in every later release.
constexpr std::string_view kVersion1 = R"({
  "format": "lastbit-case", "version": 1, "op": "cast", "note": "n", "source": "s",
  "params": {"rows": 2, "cols": 2, "dtype": "bf16", "to": "e5m2"}, "thread_order": 5,
  "tensors": {"x": {"offset": 2, "pitch": 6, "data": ["3f80*2", "0 C000"]}, "y": {"expected": ["3c*2 00 c0"]}}})";

TEST(CaseFile, ReadsVersion1) {
  const SavedCase saved = from_json(all_ops(), kVersion1);
  EXPECT_EQ(saved.test.inputs.at("x").value(1, 1), -2);
  EXPECT_EQ(saved.test.layout("x").offset_bytes(formats::bf16), 2);
  EXPECT_EQ(saved.test.layout("x").pitch_bytes(formats::bf16, 2), 6);
  EXPECT_EQ(saved.test.thread_order, 5);
  EXPECT_EQ(saved.note + saved.source, "ns");
  EXPECT_TRUE(saved.expected == reference_outputs(saved.test));
}

TEST(CaseFile, AMistakeIsNamed) {
  const std::array<std::string, 3> mistakes[] = {
      {"\"version\": 1", "\"version\": 4", "version 4, and this lastbit reads versions 1 to 3"},
      {"\"note\"", "\"nose\"", "unknown key 'nose'"},
      {"\"note\"", "\"source\"", "'source' appears twice"},
      {"\"cast\"", "\"cats\"", "unknown op 'cats'"},
      {"\"e5m2\"", "\"e9m9\"", "to cannot be 'e9m9'"},
      {"\"bf16\"", "\"e4m3\"", "there is no cast from e4m3 to e5m2"},
      {"\"rows\": 2", "\"rows\": 3", "tensors.x.data has 4 codes, and a 3x2 tensor needs 6"},
      {"\"rows\": 2", "\"rows\": -2", "rows cannot be '-2'"},
      {"\"rows\": 2", "\"rows\": 99999999999999", "the limit here is"},
      {"\"pitch\": 6", "\"pitch\": 2", "a pitch of at least 4"},
      {"\"offset\": 2", "\"offset\": 1", "multiples of 2"},
      {"C000", "1C000", "'1C000' is not a code of bf16"},
      {"3f80*2", "3f80*0", "is not a code"},
      {"\"y\"", "\"z\"", "unknown key 'tensors.z'. Legal there: x, y"},
      {"}}}", "}", "not valid JSON, or is cut short"},
      {"\"n\"", std::string(100, '['), "nested more than"},
  };
  for (const auto& [right, wrong, words] : mistakes) {
    std::string json(kVersion1);
    json.replace(json.find(right), right.size(), wrong);
    try {
      from_json(all_ops(), json);
      ADD_FAILURE() << wrong << " was accepted";
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace lastbit
