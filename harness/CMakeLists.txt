find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB harness_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER harness_sources EXCLUDE REGEX "/worker_main\\.cpp$")
add_library(lastbit_harness STATIC ${harness_sources})
target_link_libraries(lastbit_harness PUBLIC
  lastbit_headers lastbit_reference fmt::fmt-header-only nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE ZLIB::ZLIB)

add_executable(lastbit-worker worker_main.cpp)
target_link_libraries(lastbit-worker PRIVATE lastbit_harness)
target_link_options(lastbit-worker PRIVATE LINKER:--export-dynamic-symbol=__sanitizer_cov_trace_pc)
set_target_properties(lastbit-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${LASTBIT_BACKEND_DIR})

# At -O2, GCC leaves loops of unknown length scalar.
set_source_files_properties(tensor.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
