find_package(Boost 1.74 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lastbit_laws ${sources})
lastbit_one_unit(lastbit_laws)
target_link_libraries(lastbit_laws PRIVATE
  lastbit_properties Boost::headers Eigen3::Eigen rapidcheck GTest::gtest_main)
target_compile_definitions(lastbit_laws PRIVATE LASTBIT_VECTORS="${PROJECT_SOURCE_DIR}/tests/vectors")
add_dependencies(lastbit_laws lastbit-worker lastbit_backend_emu)
# Seeded, so that CI fails only for a reason. Run the program by hand for fresh cases.
gtest_discover_tests(lastbit_laws PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=1000")

list(JOIN LASTBIT_OPS_WITH_KERNELS " " ops_with_kernels)
set_source_files_properties(kernels_match_reference.cpp PROPERTIES
  COMPILE_DEFINITIONS "LASTBIT_OPS_WITH_KERNELS=\"${ops_with_kernels}\"")

add_executable(lastbit-matmul-speed EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/matmul_speed.cpp)
target_link_libraries(lastbit-matmul-speed PRIVATE lastbit_properties Eigen3::Eigen)
target_compile_options(lastbit-matmul-speed PRIVATE -O3)  # As the reference's copy of Eigen is.
add_executable(lastbit-attention-memory EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/attention_memory.cpp)
target_link_libraries(lastbit-attention-memory PRIVATE lastbit_properties)
