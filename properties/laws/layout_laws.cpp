// What must hold of the ops that only move bits: the two scale packers and the transpose.
#include <Eigen/Core>
#include <boost/multiprecision/cpp_int.hpp>

#include "harness/base/text.h"
#include "properties/laws/generators.h"
#include "reference/pack_scales.h"

namespace lastbit::laws {
namespace {

Tensor reference(std::string_view op, const std::vector<std::string>& settings, const Tensors& inputs,
                 const std::string& output) {
  return expectations({Space(find_op(all_ops(), op), settings).simplest(), inputs})[output].codes();
}

std::vector<std::string> extents(int64_t batch, int64_t rows, int64_t cols, const std::string& more) {
  return {text("batch={}", batch), text("rows={}", rows), text("cols={}", cols), more};
}

Tensor transposed(const Tensor& x) {
  const Shape& shape = x.shape();
  return reference("transpose",
                   extents(shape.batch, shape.rows, shape.cols, text("dtype={}", x.format().name)),
                   {{"x", x}}, "y");
}

Tensor packed(const Case& test) { return expectations(test.call())["packed"].codes(); }

Code byte_of(Code word, int64_t j) { return word >> (8 * j) & 0xFF; }

RC_GTEST_PROP(TransposeLaws, TwiceIsTheIdentity, ()) {
  const Tensor x = any_case("transpose", {}).inputs.at("x");
  RC_ASSERT(transposed(transposed(x)) == x);
}

RC_GTEST_PROP(TransposeLaws, EachMatrixAgreesWithEigen, ()) {
  using Matrix = Eigen::Matrix<Code, Eigen::Dynamic, Eigen::Dynamic>;
  const auto matrix = [](const Tensor& tensor, int64_t index) -> Matrix {
    const Shape& shape = tensor.shape();
    return Matrix::NullaryExpr(shape.rows, shape.cols,
                               [&](int64_t i, int64_t j) { return tensor.at(index * shape.rows + i, j); });
  };
  const Tensor x = any_case("transpose", {}).inputs.at("x");
  const Tensor y = transposed(x);
  for (int64_t index = 0; index < x.shape().batch; ++index) {
    const bool same = matrix(y, index) == matrix(x, index).transpose();
    RC_ASSERT(same);
  }
}

RC_GTEST_PROP(PackScalesLaws, EachByteIsItsScaleRoundedDownToE8m0, ()) {
  const Case test = any_case("pack_scales", {"major=k"});
  const Tensor& x = test.inputs.at("x");
  const Shape& shape = x.shape();
  const Tensor words = packed(test);
  int64_t wrong = 0;
  words.for_each([&](int64_t line, int64_t m) {
    for (int64_t j = 0; j < 4; ++j) {
      const int64_t k = line % words.shape().rows * 4 + j;
      const bool exists = m < shape.rows && k < shape.cols;
      const double scale = exists ? x.value(line / words.shape().rows * shape.rows + m, k) : 0;
      wrong += byte_of(words.at(line, m), j) != encode_e8m0(scale, Round::down, Overflow::special);
    }
  });
  RC_ASSERT(wrong == 0);
}

RC_GTEST_PROP(PackScalesLaws, SignsAndFractionsDoNotMatter, ()) {
  Case test = any_case(*rc::gen::element("pack_scales", "pack_scales_grouped"), {});
  const Tensor before = packed(test);
  Tensor& x = test.inputs.at("x");
  Rng rng = any_rng();
  x.generate([&](int64_t line, int64_t col) { return x.at(line, col) ^ (rng.next() & 0x807FFFFFU); });
  RC_ASSERT(packed(test) == before);
}

RC_GTEST_PROP(PackScalesLaws, TheOtherMajorTakesTheTranspose, ()) {
  const Case test = any_case("pack_scales", {"major=k"});
  Case other = test;
  other.params.set("major", test.op().param("major").parse("mn"));
  other.inputs.at("x") = transposed(test.inputs.at("x"));
  RC_ASSERT(packed(other) == packed(test));
}

// Also where the sizes disagree with the row counts: x is extended with zeros, and the output cut or
// extended.
RC_GTEST_PROP(PackScalesLaws, GroupedIsEachGroupPackedAlone, ()) {
  const Case test = any_case("pack_scales_grouped", {"cols=1..9"});
  const Tensor& x = test.inputs.at("x");
  const Tensor& ks = test.inputs.at("ks");
  const Tensor words = packed(test);
  const int64_t cols = x.shape().cols;
  Tensor wanted(formats::int32, words.shape());
  int64_t row = 0;
  int64_t line = 0;
  for (int64_t group = 0; group < ks.shape().cols && line < words.shape().rows; ++group) {
    const auto size = static_cast<int64_t>(
        std::ceil(std::max(ks.value(0, group), 0.0) / static_cast<double>(test.params["group"])));
    if (size == 0) continue;
    const int64_t kept = std::min(size, 4 * (words.shape().rows - line));
    Tensor part(formats::f32, Shape::of(1, kept, cols));
    part.generate([&](int64_t i, int64_t m) { return row + i < x.shape().rows ? x.at(row + i, m) : 0; });
    const Tensor alone =
        reference("pack_scales", extents(1, cols, kept, "major=mn"), {{"x", part}}, "packed");
    for (int64_t i = 0; i < alone.shape().rows; ++i, ++line) {
      for (int64_t m = 0; m < cols; ++m) wanted.set(line, m, alone.at(i, m));
    }
    row += size;
  }
  RC_ASSERT(words == wanted);
}

RC_GTEST_PROP(PackScalesLaws, TheScalesOfAGroupJustCoverIt, ()) {
  Rng rng = any_rng();
  const auto k = static_cast<std::int32_t>(edge_code(formats::int32, rng));
  const int group = rng.pick({32, 128});
  const boost::multiprecision::cpp_int covered =
      boost::multiprecision::cpp_int(ref::scale_count(k, group)) * group;
  const bool just_covers = k <= 0 ? covered == 0 : covered >= k && covered - group < k;
  RC_ASSERT(just_covers);
}

bool sizes_match(const Tensor& ks, const TensorSpecs& specs, int64_t each) {
  int64_t rows = 0;
  int64_t words = 0;
  ks.for_each([&](int64_t, int64_t group) {
    const int64_t size = ref::scale_count(static_cast<std::int32_t>(ks.at(0, group)), each);
    rows += size;
    words += ceil_div(size, 4);
  });
  return rows == specs.front().shape.rows && words == specs.back().shape.rows;
}

RC_GTEST_PROP(PackScalesLaws, TheFillsOfKsMatchBothRowCounts, ()) {
  const Case test = any_case("pack_scales_grouped", {"packed_rows=-1"});
  const TensorSpecs specs = test.specs();
  const TensorSpec& spec = specs[1];
  RC_PRE(spec.shape.cols > 0);
  std::vector<Fill> fills = spec.fills;
  fills.back() = spec.typical;  // The last one scatters the rows, whatever the counts.
  Rng rng = any_rng();
  for (const Fill& fill : fills) {
    Tensor ks(*spec.format, spec.shape);
    fill(ks, rng);
    RC_ASSERT(sizes_match(ks, specs, test.params["group"]));
  }
}

TEST(PackScalesLaws, DrawnCasesTryFewAndManyGroupsThatMatchOrNot) {
  const Space space(find_op(all_ops(), "pack_scales_grouped"));
  constexpr int kCases = 4000;
  std::map<int64_t, int> cases_with_groups;
  int matching = 0;
  int matching_with_empty_groups = 0;
  for (int index = 0; index < kCases; ++index) {
    const Case test = draw(space, 0, index);
    const Tensor& ks = test.inputs.at("ks");
    ++cases_with_groups[ks.shape().cols];
    if (!sizes_match(ks, test.specs(), test.params["group"])) continue;
    bool some_empty = false;
    ks.for_each([&](int64_t, int64_t group) { some_empty |= ks.at(0, group) == 0; });
    ++matching;
    matching_with_empty_groups += some_empty;
  }
  for (const int64_t groups : {0, 1, 128, 1000}) EXPECT_GT(cases_with_groups[groups], 0) << groups;
  EXPECT_GT(matching, kCases / 4);
  EXPECT_LT(matching, kCases * 9 / 10);
  EXPECT_GT(matching_with_empty_groups, kCases / 10);
}

}  // namespace
}  // namespace lastbit::laws
