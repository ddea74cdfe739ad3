// Preconditions for each tensor, as a user's GoogleTest states them.
#include <lastbit/gtest.h>

namespace {

const std::string kSmall =
    "transpose batch=1..3 rows=2 cols=2 --cases 50 --jobs 1 --findings strided-findings ";

TEST(StridedPlugin, PassesWithAnyStrides) {
  EXPECT_KERNEL_PASSES(strided, kSmall + "--layouts x=strided,y=column_major --values x=finite");
}

TEST(StridedPlugin, FailsInPlace) {
  EXPECT_EQ(lb::check_plugin(LASTBIT_EMU_PLUGIN_strided, kSmall + "--in-place y=x").status, 1);
}

}  // namespace
