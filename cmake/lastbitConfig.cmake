# find_package(lastbit). It needs no other package: see docs/guides/library.md and docs/guides/plugins.md.
include(${CMAKE_CURRENT_LIST_DIR}/lastbitTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/../../../share/lastbit/cmake/Plugins.cmake)

if(TARGET lastbit::kernels_cuda)
  find_package(CUDAToolkit QUIET)
  if(CUDAToolkit_FOUND)
    set_property(TARGET lastbit::kernels_cuda APPEND PROPERTY INTERFACE_LINK_LIBRARIES CUDA::cudart_static stdc++ m)
    set(lastbit_cuda_FOUND TRUE)
  endif()
endif()
if(TARGET lastbit::kernels_hip)
  set(lastbit_hip_FOUND TRUE)
endif()

foreach(lastbit_component IN LISTS lastbit_FIND_COMPONENTS)
  if(lastbit_FIND_REQUIRED_${lastbit_component} AND NOT lastbit_${lastbit_component}_FOUND)
    set(lastbit_FOUND FALSE)
    set(lastbit_NOT_FOUND_MESSAGE
      "Its component '${lastbit_component}' is missing. 'cuda' and 'hip' each need a lastbit that was built with that toolkit, and the toolkit.")
  endif()
endforeach()
