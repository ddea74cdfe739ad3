if(LASTBIT_FUZZING)
  add_subdirectory(fuzz)
endif()
add_subdirectory(mutants)
add_subdirectory(unit)
add_subdirectory(emulator)
add_subdirectory(plugins)

# ./dev test supplies a Python that has the packages of requirements-dev.txt.
set(LASTBIT_TEST_PYTHON ${Python3_EXECUTABLE} CACHE FILEPATH "The Python that runs the end-to-end tests")
file(GLOB end_to_end_tests CONFIGURE_DEPENDS e2e/test_*.py)
foreach(file IN LISTS end_to_end_tests)
  cmake_path(GET file STEM name)
  add_test(NAME e2e.${name} COMMAND ${LASTBIT_TEST_PYTHON} -m pytest -q -rs -p no:cacheprovider ${file})
  set_tests_properties(e2e.${name} PROPERTIES ENVIRONMENT LASTBIT_BUILD=${PROJECT_BINARY_DIR} TIMEOUT 1800
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
endforeach()

if(LASTBIT_PYTHON)
  add_subdirectory(python)
endif()
if(LASTBIT_HAS_HIP)
  add_subdirectory(hip)
endif()
