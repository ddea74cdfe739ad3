# Rules that link nvcc's code to the PTX executor. This file is installed, and so also runs in users' projects.

# lastbit_link_ptx_runtime(<plugin> <device library>)
# The plugin gets the stand-in for CUDA's runtime library. If it calls a function that this lacks, it still
# links, and lastbit names the function when it loads the plugin.
function(lastbit_link_ptx_runtime plugin device)
  if(NOT TARGET lastbit_ptx_cuda)
    file(GLOB sources ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../emulator/ptx/runtime/cuda/*.cpp)
    add_library(lastbit_ptx_cuda OBJECT ${sources})
    target_link_libraries(lastbit_ptx_cuda PUBLIC ${device})
    target_include_directories(lastbit_ptx_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    target_compile_features(lastbit_ptx_cuda PRIVATE cxx_std_20)
    set_target_properties(lastbit_ptx_cuda PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
      CXX_SCAN_FOR_MODULES OFF UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  target_link_libraries(${plugin} PRIVATE lastbit_ptx_cuda)
  set_target_properties(${plugin} PROPERTIES CUDA_RUNTIME_LIBRARY None)
endfunction()
