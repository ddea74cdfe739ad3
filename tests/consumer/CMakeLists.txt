# A user's project, built against an installed lastbit by test_install.py.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)
find_package(lastbit 0.1 REQUIRED)

add_executable(kernels_on_emulator use_kernels.c)
target_link_libraries(kernels_on_emulator PRIVATE lastbit::kernels_emu)
if(lastbit_cuda_FOUND)
  add_executable(kernels_on_cuda use_kernels.c)
  target_link_libraries(kernels_on_cuda PRIVATE lastbit::kernels_cuda)
endif()

add_subdirectory(${EXAMPLE} example)

set(LASTBIT_PLUGIN_SANITIZED OFF)
lastbit_add_plugin(tiles tiles.hip LANES 32 64)
