add_library(lastbit_reference STATIC
  format.cpp
  mx.cpp
)
