# A project of its own, which uses an installed lastbit: see docs/guides/plugins.md.
cmake_minimum_required(VERSION 3.22)
project(quantize LANGUAGES CXX)
find_package(lastbit REQUIRED)
find_package(GTest REQUIRED)

lastbit_add_plugin(quantize quantize.cu plugin.cu)

add_executable(quantize_test quantize_test.cpp)
target_link_libraries(quantize_test PRIVATE quantize GTest::gtest_main)
