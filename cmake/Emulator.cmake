# Rules that compile CUDA for the emulator. This file is installed, and so also runs in users' projects.

# What a sanitized build of the emulator needs too.
set(LASTBIT_EMULATOR_SOURCES block bounds call fiber grid path races remarks shared_limit shared_memory source_line warp)
list(TRANSFORM LASTBIT_EMULATOR_SOURCES REPLACE ".+" "${CMAKE_CURRENT_LIST_DIR}/../emulator/source/\\0.cpp")

# A source's language is set for a whole folder, so each is compiled through a file that includes it.
function(lastbit_wrap_sources variable target suffix)
  set(wrappers)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source FILENAME name)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${target}.sources/${name}${suffix})
    while(wrapper IN_LIST wrappers)  # Two sources of one name.
      string(APPEND wrapper ${suffix})
    endwhile()
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"${source}\"  // NOLINT\n")
    list(APPEND wrappers ${wrapper})
  endforeach()
  set(${variable} ${wrappers} PARENT_SCOPE)
endfunction()

# lastbit_emulated_objects(<target> [SANITIZED] <file.cu>...)
# An object library of CUDA sources, compiled by the host compiler for the emulator. SANITIZED leaves out the
# instrumentation, which AddressSanitizer excludes, and the link to the emulator: the caller supplies both.
function(lastbit_emulated_objects target)
  cmake_parse_arguments(PARSE_ARGV 1 given SANITIZED "" "")
  if(NOT Python3_EXECUTABLE)
    find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
  endif()
  lastbit_wrap_sources(wrappers ${target} .cpp ${given_UNPARSED_ARGUMENTS})
  cmake_path(SET emulator NORMALIZE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../emulator/source)
  file(GLOB scripts ${emulator}/*.py)
  set_source_files_properties(${wrappers} PROPERTIES OBJECT_DEPENDS "${scripts}")

  set(launcher ${Python3_EXECUTABLE} -B ${emulator}/compile.py ${CMAKE_CXX_COMPILER_LAUNCHER})
  add_library(${target} OBJECT ${wrappers})
  set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF UNITY_BUILD OFF CXX_SCAN_FOR_MODULES OFF
    CXX_COMPILER_LAUNCHER "${launcher}")
  target_link_libraries(${target} PUBLIC lastbit::headers)
  if(NOT given_SANITIZED)
    target_link_libraries(${target} PUBLIC lastbit::emulator)
    # The emulator answers these calls itself: see instrumentation.cpp. A load that is sunk to its use would
    # hide a read outside a tensor.
    target_compile_options(${target} PRIVATE -fno-sanitize=all -fsanitize=thread -U__SANITIZE_THREAD__
      "$<$<CXX_COMPILER_ID:GNU>:--param=tsan-instrument-func-entry-exit=0;-fno-tree-sink;-Wno-tsan>"
      "$<$<CXX_COMPILER_ID:Clang>:-fno-sanitize-thread-func-entry-exit;-fno-sanitize-thread-atomics>")
  endif()
  target_compile_options(${target} PRIVATE
    "SHELL:-include \"${emulator}/cuda.h\"" -fno-strict-aliasing -fsanitize=alignment -Wno-unknown-pragmas
    # Clang takes the expanded macros of preprocessed source for the author's own code.
    "$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed;-Wno-parentheses-equality;-Wno-gnu-line-marker>"
    "$<$<CXX_COMPILER_ID:Clang>:-Wno-overloaded-shift-op-parentheses>")  # The shifts of marks.h.
endfunction()

# lastbit_plugin(<target> <file name> <folder> <library>...)
function(lastbit_plugin target name folder)
  add_library(${target} MODULE)
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()
