// Runs a test at both warp widths.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "emulator/source/emulator.h"

class OnEmulator : public testing::TestWithParam<int> {
 protected:
  void SetUp() override { lb::emu::reset(GetParam(), 0); }
  void TearDown() override { lb::emu::reset(32, 0); }

  static std::string fault() { return lb::emu::fault() == nullptr ? "" : lb::emu::fault(); }
};

#define EXPECT_FAULT(words) EXPECT_NE(fault().find(words), std::string::npos) << "the fault was: " << fault()
