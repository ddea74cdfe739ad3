# Plugins as users write them: C, against the one header.
foreach(source ${PROJECT_SOURCE_DIR}/examples/bf16_plugin.c misbehaving.c)
  cmake_path(GET source STEM name)
  lastbit_plugin(plugin.${name} ${name} ${PROJECT_BINARY_DIR}/plugins lastbit_headers)
  target_sources(plugin.${name} PRIVATE ${source})
endforeach()
