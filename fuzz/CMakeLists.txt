add_library(lastbit_fuzz STATIC corpus.cpp corpus_entries.cpp findings.cpp fuzzer.cpp guide.cpp input.cpp
  joined_report.cpp lookalikes.cpp merge.cpp recheck.cpp record.cpp search.cpp stored_json.cpp subject_state.cpp
  triage.cpp)
lastbit_one_unit(lastbit_fuzz)
lastbit_optimize_lightly(lastbit_fuzz)
target_link_libraries(lastbit_fuzz PUBLIC lastbit_harness)

set(kernel_sources ${LASTBIT_KERNEL_SOURCES} ../kernels/plugin/subject.cu)
set(plugin_objects $<TARGET_OBJECTS:lastbit_adapters> $<TARGET_OBJECTS:lastbit_emu_subjects>)

if(LASTBIT_FUZZING)
  lastbit_sanitized_objects(lastbit_sanitized_objects ${kernel_sources})
  lastbit_plugin(lastbit_backend_sanitized sanitized ${LASTBIT_BACKEND_DIR} lastbit_sanitized_objects ${plugin_objects})
else()
  file(REMOVE ${LASTBIT_BACKEND_DIR}/sanitized.so)  # One from an earlier configuration would go stale.
endif()

# For tools/line_coverage.py.
lastbit_emulated_objects(lastbit_gcov_objects ${kernel_sources})
target_compile_options(lastbit_gcov_objects PRIVATE --coverage -O0)
target_compile_definitions(lastbit_gcov_objects PRIVATE LB_EMULATOR_SMALL_CODE)
lastbit_plugin(lastbit_gcov gcov ${CMAKE_CURRENT_BINARY_DIR} lastbit_gcov_objects ${plugin_objects} --coverage)
set_target_properties(lastbit_gcov lastbit_gcov_objects PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)

# libFuzzer is an archive that any compiler can link, so Clang itself is not needed.
if(LASTBIT_FUZZING)
  file(GLOB llvm_runtimes /usr/lib/llvm-*/lib/clang/*/lib/* /usr/lib*/clang/*/lib/*)
  list(SORT llvm_runtimes COMPARE NATURAL ORDER DESCENDING)
  find_library(LASTBIT_LIBFUZZER NAMES libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a libclang_rt.fuzzer.a
    PATHS ${llvm_runtimes} DOC "libFuzzer's archive")
endif()
if(LASTBIT_FUZZING AND LASTBIT_LIBFUZZER)
  find_package(Threads REQUIRED)
  add_executable(lastbit-guide guide_main.cpp)
  target_link_libraries(lastbit-guide PRIVATE ${LASTBIT_LIBFUZZER} Threads::Threads)
  set_target_properties(lastbit-guide PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${LASTBIT_BACKEND_DIR})
elseif(LASTBIT_FUZZING)
  message(STATUS "lastbit: fuzzing will be unguided: libFuzzer (libclang-rt-dev) was not found")
endif()
