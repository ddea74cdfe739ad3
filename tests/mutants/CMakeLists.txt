# Each <op>/<name>.mutant is a small edit of production source. It becomes a plugin in which that op's
# kernels are compiled from the edited source, for the emulator. Nothing here reaches the product's libraries.
file(GLOB mutants CONFIGURE_DEPENDS */*.mutant)
foreach(mutant IN LISTS mutants)
  cmake_path(GET mutant PARENT_PATH folder)
  cmake_path(GET folder FILENAME op)
  cmake_path(GET mutant STEM name)
  set(target mutant.${op}.${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${mutant})
  file(STRINGS ${mutant} edited REGEX "^file: ")
  string(REPLACE "file: " "" edited "${edited}")

  # The edited copy lies in a tree of its own, which is searched for headers first.
  set(overlay ${CMAKE_CURRENT_BINARY_DIR}/${target}.overlay)
  add_custom_command(OUTPUT ${overlay}/${edited}
    COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/mutate.py ${mutant} ${PROJECT_SOURCE_DIR} ${overlay}
    DEPENDS ${mutant} mutate.py ${PROJECT_SOURCE_DIR}/${edited}
    VERBATIM)
  if(edited MATCHES "\\.cu$")
    lastbit_emulated_objects(${target}.objects ${overlay}/${edited})
  else()
    file(STRINGS ${mutant} source REGEX "^compile: ")
    string(REPLACE "compile: " "" source "${source}")
    if(NOT source)
      set(source kernels/${op}.cu)
    endif()
    lastbit_emulated_objects(${target}.objects ${PROJECT_SOURCE_DIR}/${source})
  endif()
  add_custom_target(${target}.source DEPENDS ${overlay}/${edited})
  add_dependencies(${target}.objects ${target}.source)
  target_include_directories(${target}.objects BEFORE PRIVATE ${overlay} ${overlay}/include)
  target_compile_options(${target}.objects PRIVATE -O1 -w)
  set_target_properties(${target}.objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  lastbit_plugin(${target} ${name} ${PROJECT_BINARY_DIR}/mutants/${op} ${target}.objects lastbit_emu_subjects)
endforeach()
