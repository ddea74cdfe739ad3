# One kernel and one comparison, built for the emulator and, where there is nvcc, for a GPU.
add_library(gemm_epilogue_compare OBJECT compare.cpp)
target_link_libraries(gemm_epilogue_compare PUBLIC lastbit_headers lastbit_reference)

lastbit_emulated_objects(gemm_epilogue_emu_kernel gemm.cu device.cu)
add_executable(gemm_epilogue_emu)
target_link_libraries(gemm_epilogue_emu PRIVATE gemm_epilogue_compare gemm_epilogue_emu_kernel)
add_test(NAME examples.gemm_epilogue.emu COMMAND gemm_epilogue_emu 32)
add_test(NAME examples.gemm_epilogue.emu64 COMMAND gemm_epilogue_emu 64)

if(LASTBIT_HAS_CUDA)
  add_executable(gemm_epilogue_cuda gemm.cu device.cu)
  target_link_libraries(gemm_epilogue_cuda PRIVATE gemm_epilogue_compare)
  add_test(NAME examples.gemm_epilogue.cuda COMMAND gemm_epilogue_cuda)
  set_tests_properties(examples.gemm_epilogue.cuda PROPERTIES SKIP_RETURN_CODE 77)
endif()
