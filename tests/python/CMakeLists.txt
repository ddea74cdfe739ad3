file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  add_test(NAME python.${name} COMMAND ${LASTBIT_TEST_PYTHON} -m pytest -q -rs -p no:cacheprovider ${file})
  set_tests_properties(python.${name} PROPERTIES TIMEOUT 1800 SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in "
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;LASTBIT_BUILD=${PROJECT_BINARY_DIR}")
endforeach()
