add_library(lastbit_properties STATIC
  fills.cpp
  ops.cpp
  cast.cpp
  mx_quantize.cpp
)
target_link_libraries(lastbit_properties PUBLIC lastbit_harness)
