lastbit_plugin(plugin.softmax_variants softmax_variants ${PROJECT_BINARY_DIR}/plugins
  lastbit_headers lastbit_reference)
target_sources(plugin.softmax_variants PRIVATE arithmetic.cpp plugin.cpp)
