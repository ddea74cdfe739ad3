find_package(CLI11 REQUIRED)

add_executable(lastbit bench.cpp judging.cpp main.cpp ops.cpp run.cpp selection.cpp)
target_link_libraries(lastbit PRIVATE lastbit_properties CLI11::CLI11)
target_compile_definitions(lastbit PRIVATE LASTBIT_VERSION="${PROJECT_VERSION}")
add_dependencies(lastbit lastbit-worker lastbit_backend_emu)
