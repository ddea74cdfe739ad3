# `cmake --install`. The component `program` is all that `lastbit` needs to run, and `development` is the rest:
# what find_package(lastbit) gives. A project that adds this one as a folder gets the same names.
include(CMakePackageConfigHelpers)

function(lastbit_export target name)
  get_target_property(type ${target} TYPE)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  if(type STREQUAL "EXECUTABLE")
    add_executable(lastbit::${name} ALIAS ${target})
  else()
    add_library(lastbit::${name} ALIAS ${target})
  endif()
  install(TARGETS ${target} EXPORT lastbit RUNTIME DESTINATION bin COMPONENT program
    LIBRARY DESTINATION lib/lastbit COMPONENT program
    ARCHIVE DESTINATION lib COMPONENT development)
endfunction()

# The program finds its worker and backends by this layout, whatever the system calls its library folder.
lastbit_export(lastbit program)
foreach(target lastbit-worker lastbit_backend_emu lastbit_backend_cuda lastbit_backend_hip lastbit_backend_sanitized
    lastbit-guide)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} DESTINATION lib/lastbit COMPONENT program)
  endif()
endforeach()

if(TARGET lastbit_backend_ptx)
  set_target_properties(lastbit_backend_ptx PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS lastbit_backend_ptx DESTINATION lib/lastbit COMPONENT program)
endif()

foreach(name headers ptx_device emulator emulator_sanitized kernels_emu kernels_cuda kernels_hip)
  if(TARGET lastbit_${name})
    lastbit_export(lastbit_${name} ${name})
  endif()
endforeach()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)
install(DIRECTORY include/lastbit DESTINATION include)
# Laid out as here, since the CMake functions find the emulator's files by relative paths.
install(FILES cmake/Emulator.cmake cmake/Plugins.cmake cmake/Ptx.cmake DESTINATION share/lastbit/cmake)
install(DIRECTORY emulator/checks emulator/source DESTINATION share/lastbit/emulator
  FILES_MATCHING PATTERN *.h PATTERN *.py PATTERN __pycache__ EXCLUDE)
install(FILES emulator/ptx/executor.h DESTINATION share/lastbit/emulator/ptx)
install(FILES emulator/ptx/runtime/device.h DESTINATION share/lastbit/emulator/ptx/runtime)
install(DIRECTORY emulator/ptx/runtime/cuda DESTINATION share/lastbit/emulator/ptx/runtime)
install(FILES LICENSE DESTINATION share/lastbit)

write_basic_package_version_file(${PROJECT_BINARY_DIR}/lastbitConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/lastbitConfig.cmake ${PROJECT_BINARY_DIR}/lastbitConfigVersion.cmake DESTINATION lib/cmake/lastbit)
install(EXPORT lastbit NAMESPACE lastbit:: FILE lastbitTargets.cmake DESTINATION lib/cmake/lastbit)
