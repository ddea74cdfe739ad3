add_library(lastbit_ptx STATIC)
foreach(folder . parse decode machine instructions math)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  target_sources(lastbit_ptx PRIVATE ${sources})
  string(MAKE_C_IDENTIFIER ptx_${folder} unit)
  if(sources)
    lastbit_one_unit(lastbit_ptx ${unit} ${sources})
  endif()
endforeach()
target_link_libraries(lastbit_ptx PRIVATE lastbit_headers)
# A register's cells are read as several types. The loops over lanes are short, so they are unrolled, and never
# turned into a memcpy().
target_compile_options(lastbit_ptx PRIVATE -fno-strict-aliasing
  $<$<CXX_COMPILER_ID:GNU>:-ftree-vectorize -fvect-cost-model=dynamic -fpeel-loops -fno-tree-loop-distribute-patterns>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # The linker may give this library's copy of an inline function to others, so link it only into a library or
  # program of its own.
  target_compile_options(lastbit_ptx PRIVATE -march=x86-64-v3)
endif()
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/runtime/CMakeLists.txt)
  add_subdirectory(runtime)
endif()
