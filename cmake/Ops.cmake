# An op is a set of files named after it (docs/internals/adding-an-op.md), so adding one edits no list.
file(GLOB op_descriptions CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/properties/ops/*.cpp)
list(TRANSFORM op_descriptions REPLACE "^.*/(.*)\\.cpp$" "\\1" OUTPUT_VARIABLE LASTBIT_OPS)
# The others only judge other people's kernels.
file(GLOB op_adapters CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/plugin/ops/*.cpp)
list(TRANSFORM op_adapters REPLACE "^.*/(.*)\\.cpp$" "\\1" OUTPUT_VARIABLE LASTBIT_OPS_WITH_KERNELS)

# Sets `variable` to `text` repeated for each op in the list named `ops`, with <op> replaced by its name.
function(lastbit_for_each_op ops variable text)
  set(result "")
  foreach(op IN LISTS ${ops})
    string(REPLACE "<op>" ${op} one "${text}")
    string(APPEND result "${one}")
  endforeach()
  set(${variable} "${result}" PARENT_SCOPE)
endfunction()
