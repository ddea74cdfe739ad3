# The emulator under ASan and UBSan, with the coverage that guides `lastbit fuzz`. The worker loads ASan's
# runtime for a plugin that needs it, so nothing else is built this way.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)

# What sanitized kernels link to, in place of lastbit_emulator.
add_library(lastbit_emulator_sanitized STATIC ${LASTBIT_EMULATOR_SOURCES})
lastbit_one_unit(lastbit_emulator_sanitized)
target_link_libraries(lastbit_emulator_sanitized PUBLIC lastbit_headers PRIVATE ${fibers} ${CMAKE_DL_LIBS})
target_compile_options(lastbit_emulator_sanitized PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-g1;-O1>")
# ASan sees a wild pointer when it is used, and UBSan's checks of each pointer would double the build.
target_compile_options(lastbit_emulator_sanitized PUBLIC
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=null,pointer-overflow,object-size,vptr;-fno-sanitize-address-use-after-scope>"
  INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-fsanitize-coverage=trace-pc>")
target_compile_definitions(lastbit_emulator_sanitized INTERFACE LB_EMULATOR_SMALL_CODE)
target_link_options(lastbit_emulator_sanitized PUBLIC ${sanitizers})
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir OUTPUT_VARIABLE runtimes OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_options(lastbit_emulator_sanitized PUBLIC -shared-libasan LINKER:-rpath,${runtimes})
endif()

# lastbit_sanitized_objects(<target> <file.cu>...)
function(lastbit_sanitized_objects target)
  lastbit_emulated_objects(${target} SANITIZED ${ARGN})
  target_link_libraries(${target} PUBLIC lastbit_emulator_sanitized)
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()
