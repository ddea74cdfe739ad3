find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX "/worker_main\\.cpp$")
add_library(lastbit_harness STATIC ${sources})
target_link_libraries(lastbit_harness PUBLIC
  lastbit_headers lastbit_reference nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS} PRIVATE ZLIB::ZLIB)
# text.cpp compiles fmt's machinery, once.
target_include_directories(lastbit_harness SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)

set_target_properties(lastbit_harness PROPERTIES UNITY_BUILD ${LASTBIT_UNITY} UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
endforeach()
set_source_files_properties(base/text.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
# At -O2, GCC leaves loops of unknown length scalar.
set_source_files_properties(model/tensor.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

add_executable(lastbit-worker worker/worker_main.cpp)
target_link_libraries(lastbit-worker PRIVATE lastbit_harness)
target_link_options(lastbit-worker PRIVATE LINKER:--export-dynamic-symbol=__sanitizer_cov_trace_pc)
set_target_properties(lastbit-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${LASTBIT_BACKEND_DIR})
