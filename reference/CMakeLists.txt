file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lastbit_reference STATIC ${sources})
lastbit_one_unit(lastbit_reference)
target_compile_options(lastbit_reference PRIVATE $<$<CONFIG:Release>:-O3>)  # It runs on every element of every case.
# Nothing reads the floating-point exception flags, and GCC keeps a branch for each choice that might raise one.
target_compile_options(lastbit_reference PRIVATE -fno-trapping-math)
