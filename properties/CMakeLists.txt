lastbit_for_each_op(LASTBIT_OPS op_declarations "Op <op>_op();\n")
lastbit_for_each_op(LASTBIT_OPS op_calls "<op>_op(), ")
configure_file(ops.cpp.in ops.cpp @ONLY)

file(GLOB helpers CONFIGURE_DEPENDS *.cpp)
list(APPEND helpers ${CMAKE_CURRENT_BINARY_DIR}/ops.cpp)
add_library(lastbit_properties STATIC ${helpers} ${op_descriptions})
lastbit_one_unit(lastbit_properties helpers ${helpers})  # The descriptions all use the same private names.
target_link_libraries(lastbit_properties PUBLIC lastbit_harness)
