# Correct kernels in other people's styles (docs/evidence/zoo.md), built as a user would build them.
set(LASTBIT_PLUGIN_SANITIZED OFF)
if(NOT LASTBIT_HAS_CUDA OR CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)  # Which brought FP4 and E8M0.
  set(LASTBIT_PLUGIN_GPU OFF)
endif()

# Users let nvcc fuse multiplications with additions.
get_directory_property(options COMPILE_OPTIONS)
string(REPLACE "--fmad=false" "--fmad=true" options "${options}")
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")

file(GLOB cuda_sources CONFIGURE_DEPENDS *.cu)
file(GLOB hip_sources CONFIGURE_DEPENDS *.hip)
lastbit_add_plugin(honest_nvidia ${cuda_sources})
lastbit_add_plugin(honest_amd choose.cu ${hip_sources})

# Many of them also allow approximate instructions, and flush subnormals.
if(TARGET honest_nvidia_cuda)
  get_target_property(fast honest_nvidia_cuda SOURCES)
  list(FILTER fast INCLUDE REGEX "/(attention_softmax|softmax_backward|dynamic_quantize)\\.cu")
  set_source_files_properties(${fast} PROPERTIES COMPILE_OPTIONS --use_fast_math)
endif()

add_test(NAME honest COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/honest.py
  --build ${PROJECT_BINARY_DIR} --cases 100)
set_tests_properties(honest PROPERTIES TIMEOUT 1800)
