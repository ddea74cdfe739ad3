# A program of its own, as lastbit_ptx is compiled for newer CPUs than the rest.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lastbit_executor_tests ${sources})
lastbit_one_unit(lastbit_executor_tests)
lastbit_optimize_lightly(lastbit_executor_tests)
target_link_libraries(lastbit_executor_tests PRIVATE lastbit_ptx GTest::gtest_main)
target_compile_definitions(lastbit_executor_tests PRIVATE LB_TENSOR_BOXES="${CMAKE_CURRENT_SOURCE_DIR}/tensor_boxes.txt")
gtest_discover_tests(lastbit_executor_tests)
