# Nothing here needs an AMD GPU: it reads the code that the compiler made.
add_library(lastbit_hip_portable STATIC)
lastbit_hip_sources(lastbit_hip_portable SOURCES conversions.cu OPTIONS -DLB_PORTABLE)

file(REAL_PATH ${LASTBIT_HIP_COMPILER} compiler)
cmake_path(GET compiler PARENT_PATH llvm_tools)
list(JOIN LASTBIT_HIP_BUILT_FOR "," architectures)
add_test(NAME hip.code_objects COMMAND ${CMAKE_COMMAND} -E env
  LLVM_TOOLS=${llvm_tools} ARCHITECTURES=${architectures} IS_PORTABLE=$<BOOL:${LASTBIT_PORTABLE}>
  BACKEND=$<TARGET_FILE:lastbit_backend_hip> PORTABLE_CONVERSIONS=$<TARGET_FILE:lastbit_hip_portable>
  ${LASTBIT_TEST_PYTHON} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_code_objects.py)

add_executable(lastbit_hip_tests variants_test.cpp)
target_link_libraries(lastbit_hip_tests PRIVATE lastbit_headers GTest::gtest_main ${CMAKE_DL_LIBS})
target_compile_definitions(lastbit_hip_tests PRIVATE
  EMU_BACKEND="$<TARGET_FILE:lastbit_backend_emu>" HIP_BACKEND="$<TARGET_FILE:lastbit_backend_hip>")
add_dependencies(lastbit_hip_tests lastbit_backend_emu lastbit_backend_hip)
add_test(NAME hip.variants COMMAND lastbit_hip_tests)
