# Each <op>/<name>.mutant is a small edit of production source, and becomes a plugin for the emulator
# (docs/evidence/zoo.md). Nothing here reaches the product's libraries.
add_custom_target(mutants)

function(lastbit_mutants group)
  cmake_parse_arguments(PARSE_ARGV 1 group "" "" "MUTANTS;EDITED;SOURCES")
  set(library faulty.${group})
  # The edited copies lie in a tree of their own, which is searched for headers first.
  set(overlay ${CMAKE_CURRENT_BINARY_DIR}/${library}.overlay)
  list(TRANSFORM group_MUTANTS REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/\\0.mutant" OUTPUT_VARIABLE files)
  list(TRANSFORM group_EDITED PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE originals)
  list(TRANSFORM group_EDITED PREPEND ${overlay}/ OUTPUT_VARIABLE copies)
  add_custom_command(OUTPUT ${copies}
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/overlay.py write ${overlay} ${files}
    DEPENDS ${files} ${originals} mutate.py overlay.py
    COMMENT "Editing the sources of ${library}"
    VERBATIM)

  set(sources)
  foreach(source IN LISTS group_SOURCES)
    if(source IN_LIST group_EDITED)
      list(APPEND sources ${overlay}/${source})
    else()
      list(APPEND sources ${PROJECT_SOURCE_DIR}/${source})
    endif()
  endforeach()
  add_library(${library} SHARED)
  if(group_SOURCES MATCHES "^tests/mutants/honest_twins/")
    add_library(${library}.objects OBJECT ${sources})
    target_link_libraries(${library}.objects PRIVATE lastbit_headers)
    target_include_directories(${library}.objects PRIVATE ${PROJECT_SOURCE_DIR})
  else()
    lastbit_emulated_objects(${library}.objects ${sources})
    target_compile_options(${library}.objects PRIVATE -O1 -DLB_EMULATOR_SMALL_CODE)
    target_link_libraries(${library} PRIVATE lastbit_emu_subjects)
  endif()
  get_target_property(wrappers ${library}.objects SOURCES)
  set_property(SOURCE ${wrappers} APPEND PROPERTY OBJECT_DEPENDS ${copies})
  target_include_directories(${library}.objects BEFORE PRIVATE ${overlay} ${overlay}/include)
  target_compile_options(${library}.objects PRIVATE -w)
  set_target_properties(${library}.objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(${library} PRIVATE ${library}.objects)
  target_link_options(${library} PRIVATE LINKER:--exclude-libs,ALL)

  foreach(mutant IN LISTS group_MUTANTS)
    list(FIND group_MUTANTS ${mutant} number)
    cmake_path(GET mutant PARENT_PATH op)
    cmake_path(GET mutant FILENAME name)
    set(target mutant.${op}.${name})
    lastbit_plugin(${target} ${name} ${PROJECT_BINARY_DIR}/mutants/${op} ${library})
    target_sources(${target} PRIVATE select.c)
    target_compile_definitions(${target} PRIVATE LB_MUTANT=${number})
    target_link_options(${target} PRIVATE LINKER:--no-as-needed)
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF LINK_DEPENDS_NO_SHARED ON)
    add_dependencies(mutants ${target})
  endforeach()
endfunction()

# An op that is only judged has a plain kernel on the host, for its mutants to edit.
file(GLOB twins CONFIGURE_DEPENDS honest_twins/*.cpp)
foreach(source IN LISTS twins)
  cmake_path(GET source STEM name)
  lastbit_plugin(twin.${name} ${name} ${PROJECT_BINARY_DIR}/mutants/honest_twins lastbit_headers)
  target_sources(twin.${name} PRIVATE ${source})
  target_include_directories(twin.${name} PRIVATE ${PROJECT_SOURCE_DIR})
  add_dependencies(mutants twin.${name})
endforeach()

file(GLOB mutants CONFIGURE_DEPENDS */*.mutant)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${mutants} overlay.py)
execute_process(COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/overlay.py plan
  OUTPUT_VARIABLE groups COMMAND_ERROR_IS_FATAL ANY)
cmake_language(EVAL CODE "${groups}")

add_executable(lastbit-baseline baseline.cpp)
target_link_libraries(lastbit-baseline PRIVATE lastbit_properties)
add_custom_target(zoo
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/zoo.py --build ${PROJECT_BINARY_DIR}
  USES_TERMINAL VERBATIM)
add_dependencies(zoo mutants lastbit lastbit-baseline)
