file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lastbit_reference STATIC ${sources})
target_compile_options(lastbit_reference PRIVATE $<$<CONFIG:Release>:-O3>)  # It runs on every element of every case.
