find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
list(FILTER sources EXCLUDE REGEX "/worker_main\\.cpp$")
add_library(lastbit_harness STATIC ${sources})
target_link_libraries(lastbit_harness PUBLIC
  lastbit_headers lastbit_reference nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS} PRIVATE ZLIB::ZLIB)
# text.cpp compiles fmt's machinery, once.
target_include_directories(lastbit_harness SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)

function(lastbit_harness_unit name pattern)
  list(FILTER sources INCLUDE REGEX "/harness/(${pattern})(/[^/]+)?\\.cpp$")
  lastbit_one_unit(lastbit_harness ${name} ${sources})
endfunction()
lastbit_harness_unit(core "base|model|draw|user_op|worker")
lastbit_harness_unit(judge "judge|shrink")
# JSON's templates take seconds, so this unit takes over every file that uses them.
lastbit_harness_unit(reports "base/json|model/zero_gaps|files|report|identify")
lastbit_harness_unit(campaign campaign)
lastbit_harness_unit(dump dump)
set_source_files_properties(base/text.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY)
# At -O2, GCC leaves loops of unknown length scalar.
set_source_files_properties(model/tensor.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

add_executable(lastbit-worker worker/worker_main.cpp)
target_link_libraries(lastbit-worker PRIVATE lastbit_harness)
target_link_options(lastbit-worker PRIVATE LINKER:--export-dynamic-symbol=__sanitizer_cov_trace_pc)
set_target_properties(lastbit-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${LASTBIT_BACKEND_DIR})
