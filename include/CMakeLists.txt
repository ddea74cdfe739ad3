add_library(lastbit_headers INTERFACE)
target_include_directories(lastbit_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_definitions(lastbit_headers INTERFACE $<$<BOOL:${LASTBIT_PORTABLE}>:LB_PORTABLE>)
