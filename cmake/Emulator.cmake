find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

# lastbit_emulated_objects(<target> <file.cu>...)
# An object library of CUDA sources, compiled by the host compiler for the emulator.
function(lastbit_emulated_objects target)
  # A .cu file's language is set for a whole folder, so each is compiled through a .cpp that includes it.
  set(wrappers)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM stem)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${target}.sources/${stem}.cu.cpp)
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"${source}\"  // NOLINT\n")
    list(APPEND wrappers ${wrapper})
  endforeach()
  set(emulator ${PROJECT_SOURCE_DIR}/kernels/simt/emu)
  set_source_files_properties(${wrappers} PROPERTIES OBJECT_DEPENDS ${emulator}/compile.py)

  add_library(${target} OBJECT ${wrappers})
  set_target_properties(${target} PROPERTIES
    CXX_COMPILER_LAUNCHER "${Python3_EXECUTABLE};${emulator}/compile.py;${CMAKE_CXX_COMPILER_LAUNCHER}")
  target_link_libraries(${target} PUBLIC lastbit_headers lastbit_emulator)
  target_compile_options(${target} PRIVATE
    "SHELL:-include ${emulator}/cuda.h" -fno-strict-aliasing -fsanitize=alignment -Wno-unknown-pragmas
    # Clang takes the expanded macros of preprocessed source for the author's own code.
    "$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed;-Wno-parentheses-equality;-Wno-gnu-line-marker>"
    "$<$<BOOL:${LASTBIT_FUZZER}>:-fsanitize=fuzzer-no-link;-fno-unroll-loops;-DLB_EMULATOR_SMALL_CODE>")
endfunction()

# lastbit_plugin(<target> <file name> <folder> <library>...)
function(lastbit_plugin target name folder)
  add_library(${target} MODULE)
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()
