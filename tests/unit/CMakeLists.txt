lastbit_emulated_objects(lastbit_unit_kernels emulator_test.cu chunk_grid_test.cu)
target_link_libraries(lastbit_unit_kernels PRIVATE GTest::gtest)

add_executable(lastbit_unit_tests
  case_file_test.cpp
  draw_test.cpp
  launchers_test.cpp
  shrink_test.cpp
  want_test.cpp
  from_c.c
)
target_link_libraries(lastbit_unit_tests PRIVATE
  lastbit_unit_kernels lastbit_properties lastbit_kernels_emu GTest::gtest_main)
set_target_properties(lastbit_unit_tests PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
gtest_discover_tests(lastbit_unit_tests)
