// Six dimensions, int64 and bool, through an op that exists only here.
#include <gtest/gtest.h>

#include "harness/draw/draw.h"
#include "harness/draw/in_space.h"
#include "harness/files/case_file.h"
#include "harness/judge/arena.h"
#include "harness/judge/check.h"
#include "harness/shrink/shrink.h"
#include "harness/worker/plugin_subject.h"
#include "properties/ops.h"

namespace lastbit {
namespace {

const std::vector<std::string> kExtents{"a", "b", "c", "d", "rows", "cols"};

// y is x where `keep` is true, and -1 elsewhere. `negative` is y's sign.
const Op& select_op() {
  static const Op op = [] {
    Op made{.name = "select", .help = "", .params = {}, .tensors = {}, .expect = {}, .explain = {}};
    for (const std::string& name : kExtents) made.params.push_back(extent(name, {}, ""));
    made.tensors = [](const Params& params) {
      std::vector<int64_t> dims(kExtents.size());
      for (std::size_t i = 0; i < dims.size(); ++i) dims[i] = params.at(i);
      const Shape shape = Shape::from_dims(dims);
      return TensorSpecs{{"x", Role::input, &formats::int64, shape},
                         {"keep", Role::input, &formats::boolean, shape},
                         {"y", Role::output, &formats::int64, shape},
                         {"negative", Role::output, &formats::boolean, shape}};
    };
    made.expect = [](const Call& call, Expectations& want) {
      call["x"].for_each([&](int64_t line, int64_t col) {
        const Code y = call["keep"].at(line, col) == 1 ? call["x"].at(line, col) : ~Code{0};
        want["y"].exactly(line, col, y);
        want["negative"].exactly(line, col, y >> 31);
      });
    };
    made.explain = [](const Call&, const Element&) { return std::vector<Fact>(); };
    return made;
  }();
  return op;
}

enum class Fault { none, folds_two_dimensions, writes_half_an_int64, true_is_255, wrong_at_one_index };

template <class T>
T& element(const lb_view& view, const std::vector<int64_t>& index) {
  auto* at = static_cast<std::uint8_t*>(view.data);
  for (int i = 0; i < view.rank; ++i) at += index[i] * view.strides[i];
  return *reinterpret_cast<T*>(at);
}

lb_result run_select(const lb_subject* self, const lb_call* call) {
  const Fault fault = *static_cast<const Fault*>(self->context);
  lb_view x = *lb_find_view(call, "x");
  if (fault == Fault::folds_two_dimensions)
    x.strides[1] = std::min(x.strides[1], x.extents[2] * x.strides[2]);
  const Shape shape = Shape::from_dims({x.extents, x.extents + x.rank});
  for (int64_t at = 0; at < shape.elements(); ++at) {
    const std::vector<int64_t> index = shape.index_of(at / shape.cols, at % shape.cols);
    const std::uint8_t keep = element<std::uint8_t>(*lb_find_view(call, "keep"), index);
    if (keep > 1) return LB_RESULT_ERROR;
    int64_t y = keep == 1 ? element<int64_t>(x, index) : -1;
    element<std::uint8_t>(*lb_find_view(call, "negative"), index) = y >= 0                        ? 0
                                                                    : fault == Fault::true_is_255 ? 255
                                                                                                  : 1;
    if (fault == Fault::writes_half_an_int64) y &= 0xFFFFFFFF;
    if (fault == Fault::wrong_at_one_index && index == std::vector<int64_t>{1, 0, 2, 1, 0, 1}) y ^= 4;
    element<int64_t>(*lb_find_view(call, "y"), index) = y;
  }
  return LB_RESULT_OK;
}

class Strides : public testing::Test {
 protected:
  Strides() { space.layouts = Layouts::strided; }

  // The first failing case, shrunk, and how it fails.
  std::optional<std::pair<Case, Failure>> first_finding() {
    const auto fails = [&](const Case& test) { return !check(test, subject).passed(); };
    for (int index = 0; index < 100; ++index) {
      const Case test = draw(space, 0, index);
      if (!fails(test)) continue;
      const Case smallest = shrink(test, space, fails, 1e9).smallest;
      return std::pair(smallest, check(smallest, subject).failures.at(0));
    }
    return std::nullopt;
  }

  Fault fault = Fault::none;
  lb_subject table{.abi_version = LB_ABI_VERSION,
                   .name = "select",
                   .ops = "select",
                   .run = run_select,
                   .flags = LB_SUBJECT_STRIDES,
                   .context = &fault};
  PluginSubject subject{table};
  Space space{select_op(), {"a=1..2", "b=1..3", "c=1..3", "d=1..2", "rows=0..2", "cols=1..3"}};
};

TEST_F(Strides, ARightKernelPasses) {
  EXPECT_FALSE(first_finding());
  space.in_place = {{"y", "x"}, {"negative", "keep"}};
  EXPECT_FALSE(first_finding());
}

TEST_F(Strides, AnIgnoredOuterStrideIsCaughtAndShrunk) {
  fault = Fault::folds_two_dimensions;
  const auto found = first_finding();
  ASSERT_TRUE(found);
  EXPECT_EQ(found->first.shape().describe(), "1x2x1x1x1x1");
  EXPECT_EQ(found->first.layout("y"), Layout{});
  space.layouts = Layouts::any;
  EXPECT_FALSE(first_finding());
}

TEST_F(Strides, AFindingHasTheIndexInTheTensorsOwnDimensions) {
  fault = Fault::wrong_at_one_index;
  const auto found = first_finding();
  ASSERT_TRUE(found);
  EXPECT_EQ(found->first.shape().describe(), "2x1x3x2x1x2");
  EXPECT_EQ(found->second.facts.front().text, "y[1, 0, 2, 1, 0, 1]");
}

TEST_F(Strides, EveryBitOfAnInt64AndOfABoolIsJudged) {
  for (const auto& [planted, tensor] :
       {std::pair(Fault::writes_half_an_int64, "y"), {Fault::true_is_255, "negative"}}) {
    fault = planted;
    const auto found = first_finding();
    ASSERT_TRUE(found);
    EXPECT_EQ(found->second.tensor, tensor);
    EXPECT_EQ(found->first.shape().elements(), 1);
  }
}

TEST_F(Strides, ASubjectThatDoesNotAskGetsOnlyRows) {
  table.flags = 0;
  PluginSubject rows_only(table);
  int refused = 0;
  for (int index = 0; index < 30; ++index) {
    const Case test = draw(space, 0, index);
    const bool in_rows =
        std::ranges::all_of(test.specs(), [&](const TensorSpec& spec) { return test.view(spec).is_rows(); });
    EXPECT_EQ(check(test, rows_only).passed(), in_rows);
    refused += in_rows ? 0 : 1;
  }
  EXPECT_GT(refused, 0);
}

TEST_F(Strides, EveryByteBetweenTheElementsIsGuarded) {
  for (int index = 0; index < 40; ++index) {
    const Case test = draw(space, 1, index);
    const Invocation invocation = plan_invocation(test, Poison::large);
    std::vector<std::uint8_t> arena(invocation.arena_bytes);
    write_arena(test, invocation, Poison::large, arena);
    const Placement& place = invocation.tensors[3];
    const ArenaContents untouched = read_arena(test, invocation, Poison::large, arena);
    int64_t elements = 0;
    for (int64_t at = place.begin; at < std::min(place.end, place.begin + 200); ++at) {
      arena[at] ^= 1U;
      const ArenaContents contents = read_arena(test, invocation, Poison::large, arena);
      arena[at] ^= 1U;
      ASSERT_NE(contents.damage.empty(), contents.outputs == untouched.outputs);
      elements += contents.damage.empty() ? 1 : 0;
    }
    EXPECT_LE(elements, test.shape().elements());
  }
}

TEST_F(Strides, DrawnCasesAreInTheirSpaceAndAreSavedAsTheyLie) {
  const Space packed(find_op(all_ops(), "mx_quantize"), {"rows=0..5", "cols=0..70"});
  for (Space drawn : {space, packed}) {
    for (const Layouts layouts : {Layouts::any, Layouts::sliced, Layouts::strided, Layouts::column_major}) {
      drawn.layouts = layouts;
      for (int index = 0; index < 200; ++index) {
        const Case test = draw(drawn, 2, index);
        const std::string json = to_json(SavedCase{test});
        const Case loaded = from_json({drawn.op, 1}, json).test;
        ASSERT_TRUE(in_space(drawn, test) && in_space(drawn, loaded)) << json;
        ASSERT_EQ(json.find("\"version\": 2") == std::string::npos,
                  json.find("strides") == std::string::npos);
        for (const TensorSpec& spec : test.specs())
          ASSERT_TRUE(spec.shape.elements() == 0 || loaded.view(spec) == test.view(spec)) << json;
      }
    }
  }
}

std::string error_of(const std::string& tensors, int version = 2) {
  try {
    from_json(all_ops(), text(R"({{"format": "lastbit-case", "version": {}, "op": "transpose",
        "params": {{"batch": 1, "rows": 2, "cols": 2}}, "tensors": {{"x": {{"data": ["1 2 1 2"], {}}}}}}})",
                              version, tensors));
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(SavedStrides, MustBePossible) {
  EXPECT_EQ(error_of(R"("strides": [0, 0, 4])"), "");
  EXPECT_EQ(error_of(R"("strides": [24, 12, 8])"), "");
  for (const auto& [tensors, words] :
       {std::pair(R"("strides": [16, 4, 0])", "its data does not repeat"),
        {R"("strides": [16, 4, 4])", "overlap"},
        {R"("strides": [16, 4])", "3 numbers"},
        {R"("strides": [16, 8, 2])", "a multiple of 4"},
        {R"("strides": [16, 8, 4], "pitch": 8)", "both"},
        {R"("offset": 0}, "y": {"strides": [0, 0, 4])", "is written"},
        {R"("strides": [0, 0, 4]}, "y": {"in_place_of": "x")", "a stride of 0"},
        {R"("offset": 0}, "y": {"in_place_of": "y")", "cannot be in place"}}) {
    EXPECT_NE(error_of(tensors).find(words), std::string::npos) << tensors << ": " << error_of(tensors);
  }
  EXPECT_EQ(error_of(R"("strides": [16, 4, 8])", 1), R"("strides" needs "version": 2)");
}

}  // namespace
}  // namespace lastbit
