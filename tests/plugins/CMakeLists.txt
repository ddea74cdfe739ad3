# Plugins as users write them: against the one header.
foreach(source ${PROJECT_SOURCE_DIR}/examples/bf16_plugin.c misbehaving.c built_in.c varying_softmax.c queued_device.cpp)
  cmake_path(GET source STEM name)
  lastbit_plugin(plugin.${name} ${name} ${PROJECT_BINARY_DIR}/plugins lastbit_headers)
  target_sources(plugin.${name} PRIVATE ${source})
endforeach()
target_link_libraries(plugin.built_in PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(plugin.varying_softmax PRIVATE m)

if(LASTBIT_HAS_CUDA)
  lastbit_plugin(plugin.on_gpu on_gpu ${PROJECT_BINARY_DIR}/plugins lastbit_headers)
  target_sources(plugin.on_gpu PRIVATE on_gpu.cu)
endif()
