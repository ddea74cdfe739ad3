lastbit_for_each_op(op_declarations "Op <op>_op();\n")
lastbit_for_each_op(op_calls "<op>_op(), ")
configure_file(ops.cpp.in ops.cpp @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp ops/*.cpp)
add_library(lastbit_properties STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/ops.cpp)
target_link_libraries(lastbit_properties PUBLIC lastbit_harness)
