#include "harness/campaign/case_origin.h"

#include <gtest/gtest.h>

namespace lastbit {
namespace {

std::string source_for(const std::string& name, const std::string& plugin, bool is_python) {
  SubjectInfo info;
  info.name = name;
  info.plugin = plugin;
  return describe_source(info, is_python, "case 3");
}

TEST(CaseOrigin, KeepsTheWordsThatSavedCasesHold) {
  EXPECT_EQ(source_for("mine", "a.so", false), "the plugin a.so, as mine: case 3");
  EXPECT_EQ(source_for("mine", "", true), "the Python function mine: case 3");
  EXPECT_EQ(source_for(kDumpName, "", false), "a dump: case 3");
}

TEST(CaseOrigin, TellsAUsersKernelFromOurs) {
  EXPECT_TRUE(
      user_kernel_of(source_for("mine", "a.so", false)).starts_with("the plugin a.so. Add --plugin a.so"));
  EXPECT_TRUE(user_kernel_of(source_for("mine", "", true)).starts_with("the Python function mine. "));
  EXPECT_NE(user_kernel_of(source_for(kDumpName, "", false)), "");
  EXPECT_EQ(user_kernel_of(source_for("emu", "", false)), "");
}

TEST(CaseOrigin, PartsACaveatFromItsSentence) {
  std::string source = "emu: case 3; shrinking was interrupted";
  EXPECT_EQ(take_caveat(source), "; shrinking was interrupted");
  EXPECT_EQ(take_caveat(source), "");
  EXPECT_EQ(source, "emu: case 3");
}

}  // namespace
}  // namespace lastbit
