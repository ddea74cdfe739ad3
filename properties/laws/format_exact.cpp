// The reference's formats against exact arithmetic, and against Eigen's half and bfloat16.
#include <Eigen/Core>

#include "properties/laws/exact.h"
#include "properties/laws/generators.h"
#include "reference/cast.h"

namespace lastbit::laws {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

Code expected_code(const Format& format, double input, Overflow overflow) {
  const ExactFormat exact(format.name);
  const bool fnuz = format.name.ends_with("fnuz");
  const auto sign = static_cast<Code>(std::signbit(input) ? exact.sign() : 0);
  const std::uint64_t code = exact.nearest(Exact(std::min(std::fabs(input), 1e60)));
  if (exact.value(code) <= exact.largest()) return code == 0 && fnuz ? 0 : sign | static_cast<Code>(code);

  static const std::map<std::string_view, Code> special{
      {"e4m3", 0x7F},  {"e5m2", 0x7C},   {"e4m3fnuz", 0x80}, {"e5m2fnuz", 0x80},
      {"f16", 0x7C00}, {"bf16", 0x7F80}, {"f32", 0x7F800000}};
  if (overflow == Overflow::special && special.contains(format.name)) return sign | special.at(format.name);
  return sign | static_cast<Code>(exact.nearest(exact.largest()));
}

void expect_encodes_exactly(const Format& format, double magnitude) {
  for (const Overflow overflow : {Overflow::saturate, Overflow::special}) {
    for (const double input : {magnitude, -magnitude}) {
      ASSERT_EQ(encode(format, input, overflow), expected_code(format, input, overflow))
          << format.name << " " << input;
    }
  }
}

TEST(FormatExact, EveryFiniteCodeDecodesToItsValue) {
  for (const std::string& name : floating_formats()) {
    const Format& format = *find_format(name);
    const ExactFormat exact(name);
    EXPECT_EQ(Exact(max_finite(format)), exact.largest()) << name;
    for (std::uint64_t code = 1; code <= format.max_code(); code += name == "f32" ? 65'521 : 1) {
      ASSERT_EQ(Exact(decode(format, code)), exact.value(code)) << name << " " << code;
      ASSERT_EQ(Exact(decode(format, code + exact.sign())), -exact.value(code)) << name << " " << code;
    }
  }
}

TEST(FormatExact, SpecialCodesAreThoseOfTheTable) {
  struct Specials {
    const char* name;
    std::vector<Code> nans;
    std::vector<Code> infinities;
  };
  for (const auto& [name, nans, infinities] :
       std::vector<Specials>{{"e4m3", {0x7F, 0xFF}, {}},
                             {"e5m2", {0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF}, {0x7C, 0xFC}},
                             {"e4m3fnuz", {0x80}, {}},
                             {"e5m2fnuz", {0x80}, {}},
                             {"e2m3", {}, {}},
                             {"e3m2", {}, {}},
                             {"e2m1", {}, {}},
                             {"e8m0", {0xFF}, {}}}) {
    const Format& format = *find_format(name);
    for (Code code = 0; code <= format.storage_mask(); ++code) {
      EXPECT_EQ(std::isnan(decode(format, code)), std::ranges::count(nans, code) > 0) << name << " " << code;
      EXPECT_EQ(std::isinf(decode(format, code)), std::ranges::count(infinities, code) > 0)
          << name << " " << code;
    }
    for (const double nan : {std::nan(""), -std::nan("")}) {
      const double result = decode(format, encode(format, nan, Overflow::saturate));
      EXPECT_TRUE(nans.empty() ? result == max_finite(format) : std::isnan(result)) << name;
    }
  }
}

TEST(FormatExact, SpareBitsOfFp6AreIgnored) {
  for (Code code = 0; code < 256; ++code) {
    EXPECT_EQ(decode(formats::e2m3, code), decode(formats::e2m3, code % 64));
    EXPECT_EQ(decode(formats::e3m2, code), decode(formats::e3m2, code % 64));
  }
}

TEST(FormatExact, EveryValueAndMidpointOfANarrowFormatRoundsToTheNearest) {
  for (const std::string& name : kElementFormats) {
    const Format& format = *find_format(name);
    const ExactFormat exact(name);
    for (std::uint64_t code = 0; code <= format.max_code() + 1; ++code) {
      for (const Exact& point : {exact.value(code), (exact.value(code) + exact.value(code + 1)) / 2}) {
        const auto at = static_cast<double>(point);
        for (const double input : {std::nextafter(at, 0), at, std::nextafter(at, kInf)})
          expect_encodes_exactly(format, input);
      }
    }
    expect_encodes_exactly(format, kInf);
  }
}

RC_GTEST_PROP(FormatExact, AnyValueRoundsToTheNearest, ()) {
  const Format& format = any_format(floating_formats());
  const auto overflow = *rc::gen::element(Overflow::saturate, Overflow::special);
  // The factor reaches between f32 values, its midpoints included, which tests f32 as a target too.
  const double input =
      any_finite_near(format) * *rc::gen::element(1.0, 1.0, 1 + 0x1p-24, 1 + 0x1p-25, 1 - 0x1p-25);
  RC_ASSERT(encode(format, input, overflow) == expected_code(format, input, overflow));
}

TEST(FormatExact, E8m0PicksThePowerOfTwoThatRoundSays) {
  for (int exponent = -149; exponent <= 127; ++exponent) {
    for (const double significand : {1.0, 1 + 0x1p-23, 1.5 - 0x1p-23, 1.5, 2 - 0x1p-23}) {
      const double input = std::ldexp(significand, exponent);
      int down = 0;
      while (ldexp(Exact(1), down + 1 - 127) <= input) ++down;
      const Exact below = ldexp(Exact(1), down - 127);
      const int up = below < input ? down + 1 : down;
      const int nearest = down == 0 || input - below >= 2 * below - input ? up : down;
      for (const auto& [round, code] :
           {std::pair(Round::down, down), {Round::up, up}, {Round::nearest, nearest}}) {
        ASSERT_EQ(encode_e8m0(-input, round, Overflow::special), code) << input;
        ASSERT_EQ(encode_e8m0(input, round, Overflow::saturate), std::min(code, 254)) << input;
      }
    }
    if (exponent >= -127) {
      EXPECT_EQ(decode(formats::e8m0, exponent + 127), std::ldexp(1, exponent));
    }
  }
  EXPECT_EQ(encode_e8m0(0, Round::up, Overflow::saturate), 0);
  EXPECT_EQ(encode_e8m0(kInf, Round::down, Overflow::saturate), 254);
  EXPECT_EQ(encode_e8m0(kInf, Round::down, Overflow::special), 255);
}

template <class EigenType>
void expect_agrees_with_eigen(const Format& format) {
  const auto same = [](double a, double b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  };
  const auto expect_same_rounding = [&](std::uint32_t bits) {
    const auto input = std::bit_cast<float>(bits);
    ASSERT_TRUE(same(round_to(format, input), static_cast<float>(EigenType(input)))) << std::hex << bits;
  };
  for (Code code = 0; code < 1 << 16; ++code) {
    const auto value =
        static_cast<float>(Eigen::numext::bit_cast<EigenType>(static_cast<std::uint16_t>(code)));
    ASSERT_TRUE(same(decode(format, code), value)) << code;
  }
  // Every midpoint of either format is a multiple of 2^12 in f32 bits.
  for (std::uint64_t bits = 0; bits < std::uint64_t{1} << 32; bits += 1 << 12) {
    for (const int beside : {-1, 0, 1}) expect_same_rounding(static_cast<std::uint32_t>(bits + beside));
  }
}

TEST(FormatEigen, F16) { expect_agrees_with_eigen<Eigen::half>(formats::f16); }
TEST(FormatEigen, Bf16) { expect_agrees_with_eigen<Eigen::bfloat16>(formats::bf16); }

RC_GTEST_PROP(FormatExact, TiesAwayTakesTheLargerOfTwoEquallyNear, ()) {
  const Format& to = any_format(floating_formats());
  const double value = any_finite_near(to);
  const Code code = ref::cast(formats::f32, encode(formats::f32, value, Overflow::special), to,
                              Overflow::saturate, Round::up, ref::Ties::away);
  RC_ASSERT(std::fabs(decode(to, code)) ==
            static_cast<double>(ExactFormat(to.name).saturated(std::fabs(value), true)));
}

}  // namespace
}  // namespace lastbit::laws
