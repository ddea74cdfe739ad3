# `cmake --install`. The component `program` is all that `lastbit` needs to run.

# The program finds its worker and backends by this layout, whatever the system calls its library folder.
install(TARGETS lastbit RUNTIME DESTINATION bin COMPONENT program)
foreach(target lastbit-worker lastbit_backend_emu lastbit_backend_cuda lastbit_backend_hip)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} DESTINATION lib/lastbit COMPONENT program)
  endif()
endforeach()
