# An op is a set of files named after it (docs/adding-an-op.md), so adding one edits no list.
file(GLOB op_descriptions CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/properties/ops/*.cpp)
list(TRANSFORM op_descriptions REPLACE "^.*/(.*)\\.cpp$" "\\1" OUTPUT_VARIABLE LASTBIT_OPS)

# Sets `variable` to `text` repeated for each op, with <op> replaced by its name.
function(lastbit_for_each_op variable text)
  set(result "")
  foreach(op IN LISTS LASTBIT_OPS)
    string(REPLACE "<op>" ${op} one "${text}")
    string(APPEND result "${one}")
  endforeach()
  set(${variable} "${result}" PARENT_SCOPE)
endfunction()
