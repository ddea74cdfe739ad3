#include "lastbit/device/philox.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace lb {
namespace {

std::vector<uint32_t> words(const PhiloxWords& call) { return {call.word, call.word + 4}; }

// From kat_vectors in Random123, the library of Philox's authors.
TEST(DevicePhilox, GivesItsAuthorsKnownAnswers) {
  using Words = std::vector<uint32_t>;
  EXPECT_EQ(words(philox4x32(0, 0, 0)), (Words{0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48}));
  EXPECT_EQ(words(philox4x32(~0ULL, ~0ULL, ~0ULL)), (Words{0x5207DDC2, 0x45165E59, 0x4D8EE751, 0x8C52F662}));
  EXPECT_EQ(words(philox4x32(0x299F31D0A4093822, 0x85A308D3243F6A88, 0x0370734413198A2E)),
            (Words{0x4DFCCABA, 0x190A87F0, 0xC47362BA, 0xB6B5242A}));
}

TEST(DevicePhilox, KeepsDrawsUpToTheThresholdInclusive) {
  const uint32_t draws[] = {0xB709, 0x5F6F, 0x3F64, 0x0D89, 0x1F81, 0x4F12, 0x0A48, 0x4F73};
  for (int column = 0; column < 8; ++column) {
    EXPECT_TRUE((PhiloxDropout{0, 0, draws[column]}.chunk(0)[column]));
    EXPECT_FALSE((PhiloxDropout{0, 0, draws[column] - 1}.chunk(0)[column]));
  }
}

TEST(DevicePhilox, ThresholdsComeFromExactProducts) {
  EXPECT_EQ(PhiloxDropout::keeping(1, 0, 0).threshold, 65535U);
  EXPECT_EQ(Flash2Dropout::keeping(1, 0, 0).threshold, 255U);
  EXPECT_EQ(Flash2Dropout::keeping(0.5F, 0, 0).threshold, 127U);
  // In f32, this product would round up to 32768.
  EXPECT_EQ(PhiloxDropout::keeping(0x1.0001p-1F, 0, 0).threshold, 32767U);
}

// A thread to a chunk, and a byte to a chunk.
template <bool AmongLanes>
__global__ void draw_flash2(Flash2Dropout dropout, uint64_t batch, unsigned chunks_a_row, uint8_t* kept) {
  const uint64_t row = threadIdx.x / chunks_a_row;
  const uint64_t col = uint64_t{threadIdx.x % chunks_a_row} * 8;
  const KeptChunk chunk =
      AmongLanes ? dropout.chunk_among_four_lanes(batch, row, col) : dropout.chunk(batch, row, col);
  for (int i = 0; i < 8; ++i) kept[threadIdx.x] |= (chunk[i] ? 1 : 0) << i;
}

TEST(DevicePhilox, Flash2GivesTheMaskOfFlashAttention2) {
  // Recorded from PyTorch 2.11 on an H200: 16 rows of 32, p = 0.5, seed 1, offset 0.
  const std::string recorded =
      "493864a63bfe54a463a0db05f6340dd6185d98ec71e0e1de3fd931e734a0ae4a"
      "dd271b46213af42ae7359b0490e3382c74321d518ddfd3347e83633da5946e23";
  std::vector<uint8_t> kept(64);
  emu::reset(32, 0);
  draw_flash2<false><<<1, 64>>>(Flash2Dropout::keeping(0.5F, 1, 0), 0, 4, kept.data());
  for (std::size_t i = 0; i < kept.size(); ++i) {
    EXPECT_EQ(kept[i], std::stoi(recorded.substr(2 * i, 2), nullptr, 16)) << "chunk " << i;
  }
}

TEST(DevicePhilox, FourLanesThatShareTheirCallsDrawTheSameMask) {
  const auto dropout = Flash2Dropout::keeping(0.6F, 0x123456789AB, 0xFFFFFFF0);
  for (const int width : {64, 32}) {
    emu::reset(width, 0);
    std::vector<uint8_t> alone(576);
    std::vector<uint8_t> shared(576);
    draw_flash2<false><<<1, 576>>>(dropout, 3, 12, alone.data());
    draw_flash2<true><<<1, 576>>>(dropout, 3, 12, shared.data());
    ASSERT_EQ(emu::fault(), nullptr);
    EXPECT_EQ(shared, alone);
  }
}

}  // namespace
}  // namespace lb
