file(GLOB kernel_sources CONFIGURE_DEPENDS *.cu)
lastbit_emulated_objects(lastbit_unit_kernels ${kernel_sources})
target_link_libraries(lastbit_unit_kernels PRIVATE GTest::gtest)

file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp)
add_executable(lastbit_unit_tests ${sources})
lastbit_one_unit(lastbit_unit_tests)
lastbit_optimize_lightly(lastbit_unit_tests)
target_link_libraries(lastbit_unit_tests PRIVATE
  lastbit_unit_kernels lastbit_properties lastbit_kernels_emu GTest::gtest_main)
set_target_properties(lastbit_unit_tests PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
gtest_discover_tests(lastbit_unit_tests)
