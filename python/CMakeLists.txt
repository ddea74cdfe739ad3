# The extension module. In the build tree, PYTHONPATH=build/python gives the package, with links to its sources.
if(LASTBIT_TESTS AND LASTBIT_TEST_PYTHON)
  set(Python_EXECUTABLE ${LASTBIT_TEST_PYTHON})
endif()
find_package(Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  message(FATAL_ERROR "lastbit needs Python 3.10 or later with its headers. On Debian and Ubuntu: apt-get install python3-dev")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/lastbit)
nanobind_add_module(lastbit_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN lastbit core/calls.cpp core/module.cpp
  core/outcome.cpp core/plan.cpp core/plan_cache.cpp core/poisoned_numpy.cpp core/ranges.cpp core/ranges_reductions.cpp
  core/ranges_strided.cpp core/serving.cpp core/session.cpp core/user_ops.cpp)
lastbit_one_unit(lastbit_python)
target_link_libraries(lastbit_python PRIVATE lastbit_fuzz lastbit_properties)
target_compile_definitions(lastbit_python PRIVATE LASTBIT_VERSION="${PROJECT_VERSION}")
set_target_properties(lastbit_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

if(LASTBIT_PTX)
  nanobind_add_module(lastbit_python_ptx STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN lastbit core/ptx_module.cpp)
  target_link_libraries(lastbit_python_ptx PRIVATE lastbit_ptx_device)
  set_target_properties(lastbit_python_ptx PROPERTIES OUTPUT_NAME _ptx LIBRARY_OUTPUT_DIRECTORY ${package}
    INSTALL_RPATH $ORIGIN/lib/lastbit)
  install(TARGETS lastbit_python_ptx LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
endif()

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS lastbit/*)
list(FILTER modules EXCLUDE REGEX "/__pycache__$")
foreach(path IN LISTS modules ITEMS ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

# In a wheel, the package's folder is the prefix.
install(TARGETS lastbit_python LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
