lastbit_for_each_op(LASTBIT_OPS op_declarations "Op <op>_op();\n")
lastbit_for_each_op(LASTBIT_OPS op_calls "<op>_op(), ")
lastbit_for_each_op(LASTBIT_OPS_WITH_KERNELS names_with_kernels "\"<op>\", ")
configure_file(ops.cpp.in ops.cpp @ONLY)

file(GLOB helpers CONFIGURE_DEPENDS *.cpp)
list(APPEND helpers ${CMAKE_CURRENT_BINARY_DIR}/ops.cpp)
file(GLOB matmul_helpers CONFIGURE_DEPENDS matmul/*.cpp)
file(GLOB attention_helpers CONFIGURE_DEPENDS attention/*.cpp)
add_library(lastbit_properties STATIC ${helpers} ${matmul_helpers} ${attention_helpers} ${op_descriptions})
lastbit_one_unit(lastbit_properties matmul ${matmul_helpers})
lastbit_one_unit(lastbit_properties attention ${attention_helpers})
lastbit_one_unit(lastbit_properties helpers ${helpers})  # The descriptions all use the same private names.
target_link_libraries(lastbit_properties PUBLIC lastbit_harness)
