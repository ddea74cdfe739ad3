file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lastbit_reference STATIC ${sources})
