file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB product_sources CONFIGURE_DEPENDS matmul/*.cpp attention/*.cpp)
add_library(lastbit_reference STATIC ${sources} ${product_sources})
lastbit_one_unit(lastbit_reference)
set_source_files_properties(matmul/whole_product.cpp attention/matrix.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(lastbit_reference PRIVATE Eigen3::Eigen)
target_compile_options(lastbit_reference PRIVATE $<$<CONFIG:Release>:-O3>)  # It runs on every element of every case.
# Nothing reads the floating-point exception flags, and GCC keeps a branch for each choice that might raise one.
target_compile_options(lastbit_reference PRIVATE -fno-trapping-math)
