# The only library that holds the executor. The files in cuda/ are compiled into plugins: see cmake/Ptx.cmake.
add_library(lastbit_ptx_device SHARED device.cpp fatbin.cpp memory.cpp trace.cpp)
lastbit_one_unit(lastbit_ptx_device)
target_link_libraries(lastbit_ptx_device PUBLIC lastbit_headers
  PRIVATE -Wl,--whole-archive lastbit_ptx -Wl,--no-whole-archive ${CMAKE_DL_LIBS})
target_link_options(lastbit_ptx_device PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic)
set_target_properties(lastbit_ptx_device PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${LASTBIT_BACKEND_DIR})
