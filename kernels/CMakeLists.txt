file(GLOB kernel_sources CONFIGURE_DEPENDS *.cu)
file(GLOB adapter_sources CONFIGURE_DEPENDS plugin/ops/*.cpp)
lastbit_for_each_op(adapter_declarations "extern const Adapter <op>_adapter;\n")
lastbit_for_each_op(adapter_addresses "&<op>_adapter, ")
configure_file(plugin/adapters.cpp.in adapters.cpp @ONLY)

add_library(lastbit_headers INTERFACE)
target_include_directories(lastbit_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_definitions(lastbit_headers INTERFACE $<$<BOOL:${LASTBIT_PORTABLE}>:LB_PORTABLE>)

add_library(lastbit_adapters OBJECT plugin/adapter.cpp ${adapter_sources} ${CMAKE_CURRENT_BINARY_DIR}/adapters.cpp)
target_link_libraries(lastbit_adapters PUBLIC lastbit_headers)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context)
# An installed lastbit brings its own copy, so that users need no Boost.
install(FILES $<TARGET_FILE:Boost::context> DESTINATION lib RENAME liblastbit_fibers.a COMPONENT development)
set(fibers $<BUILD_INTERFACE:Boost::context> $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/lib/liblastbit_fibers.a>)
add_library(lastbit_emulator STATIC ${LASTBIT_EMULATOR_SOURCES} simt/emu/alignment.cpp simt/emu/instrumentation.cpp)
target_link_libraries(lastbit_emulator PUBLIC lastbit_headers PRIVATE ${fibers} ${CMAKE_DL_LIBS})
if(LASTBIT_FUZZING)
  include(${PROJECT_SOURCE_DIR}/cmake/Sanitized.cmake)
endif()

# An archive, so that a mutant can put its own object for one op ahead of it.
lastbit_emulated_objects(lastbit_emu_objects ${kernel_sources} plugin/subject.cu)
add_library(lastbit_kernels_emu STATIC $<TARGET_OBJECTS:lastbit_emu_objects> $<TARGET_OBJECTS:lastbit_adapters>)
target_link_libraries(lastbit_kernels_emu PUBLIC lastbit_headers lastbit_emulator)
add_library(lastbit_emu_subjects OBJECT plugin/emulated.cpp)
target_link_libraries(lastbit_emu_subjects PUBLIC lastbit_kernels_emu)
lastbit_plugin(lastbit_backend_emu emu ${LASTBIT_BACKEND_DIR} lastbit_emu_subjects)

if(LASTBIT_HAS_CUDA)
  add_library(lastbit_kernels_cuda STATIC ${kernel_sources})
  target_link_libraries(lastbit_kernels_cuda PUBLIC lastbit_headers)
  set_target_properties(lastbit_kernels_cuda PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  lastbit_plugin(lastbit_backend_cuda cuda ${LASTBIT_BACKEND_DIR} lastbit_adapters lastbit_kernels_cuda)
  target_sources(lastbit_backend_cuda PRIVATE plugin/gpu.cu plugin/subject.cu)
else()
  file(REMOVE ${LASTBIT_BACKEND_DIR}/cuda.so)  # One from an earlier configuration would go stale.
endif()

if(LASTBIT_HAS_HIP)
  add_library(lastbit_kernels_hip STATIC)
  lastbit_hip_sources(lastbit_kernels_hip SOURCES ${kernel_sources})
  set_target_properties(lastbit_kernels_hip PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  lastbit_plugin(lastbit_backend_hip hip ${LASTBIT_BACKEND_DIR} lastbit_adapters lastbit_kernels_hip)
  lastbit_hip_sources(lastbit_backend_hip SOURCES plugin/gpu.cu plugin/subject.cu)
  target_link_options(lastbit_backend_hip PRIVATE LINKER:--no-undefined)
else()
  file(REMOVE ${LASTBIT_BACKEND_DIR}/hip.so)
endif()
