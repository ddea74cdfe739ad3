# A program of its own, since these headers raise the limit on shared memory for the whole process.
lastbit_emulated_objects(emulator_headers_objects headers_test.cu)
target_link_libraries(emulator_headers_objects PUBLIC lastbit_reference GTest::gtest_main)
add_executable(emulator_headers_test)
target_link_libraries(emulator_headers_test PRIVATE emulator_headers_objects)
gtest_discover_tests(emulator_headers_test)

# For test_emulator.py, built as a user's are.
set(LASTBIT_PLUGIN_GPU OFF)
lastbit_add_plugin(wavefronts wavefronts.hip)
set(LASTBIT_PLUGIN_SANITIZED OFF)
lastbit_add_plugin(warps warps.cu)

if(NOT LASTBIT_HAS_CUDA)
  return()
endif()
# The emulator's CUDA headers beside the toolkit's own, on the host and on a GPU.
add_executable(emulator_against_cuda compare.cpp emulated.cpp real.cu)
set_source_files_properties(emulated.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/emulator/source/include)
target_compile_definitions(emulator_against_cuda PRIVATE
  HAS_BLACKWELL_TYPES=$<VERSION_GREATER_EQUAL:${CMAKE_CUDA_COMPILER_VERSION},12.8>)
target_link_libraries(emulator_against_cuda PRIVATE lastbit_headers)
add_test(NAME emulator.headers.host COMMAND emulator_against_cuda host)
add_test(NAME emulator.headers.gpu COMMAND emulator_against_cuda gpu)
set_tests_properties(emulator.headers.gpu PROPERTIES SKIP_RETURN_CODE 77)
