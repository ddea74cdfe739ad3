find_package(CLI11 REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)
add_executable(lastbit ${cli_sources})
set_target_properties(lastbit PROPERTIES UNITY_BUILD ${LASTBIT_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(lastbit PRIVATE lastbit_fuzz lastbit_properties CLI11::CLI11)
target_compile_definitions(lastbit PRIVATE LASTBIT_VERSION="${PROJECT_VERSION}")
add_dependencies(lastbit lastbit-worker lastbit_backend_emu)
