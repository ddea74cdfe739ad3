# Language settings for every target, and the search for a CUDA compiler.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Several plugins can share a process, each with its own copy of the kernels.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Results are defined to the bit, so no compiler may fuse a multiplication with an addition unasked.
set(host_options -ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-missing-field-initializers)
if(LASTBIT_WERROR)
  list(APPEND host_options -Werror)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND host_options -Wno-restrict)  # GCC bug 105329: a false alarm on "text" + std::string.
endif()
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  list(APPEND host_options -Wno-deprecated-declarations)  # libstdc++ 12's own std::stable_sort sets it off.
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${host_options}>")
include_directories(${PROJECT_SOURCE_DIR})

# lastbit_one_unit(<target> [<name> <source>...])
# Headers and their templates take most of a small file's time, and a unit pays for them once. This joins the
# given sources, or else all of the target's, so their private names must differ.
function(lastbit_one_unit target)
  if(NOT LASTBIT_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # GCC takes each file of a unit for a header, in which a private type would be a mistake.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  if(ARGN)
    list(POP_FRONT ARGN name)
    set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
    set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${name})
  endif()
endfunction()

# For code that no run spends its time in. It compiles in three quarters of the time. -O0 would save little
# more, and the linker might give its copy of a template to everyone else.
function(lastbit_optimize_lightly target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()

set(LASTBIT_HAS_CUDA OFF)
if(LASTBIT_CUDA)
  include(CheckLanguage)
  if(NOT CMAKE_CUDA_COMPILER)
    unset(CMAKE_CUDA_COMPILER CACHE)  # Looks again: nvcc may have been installed since.
  endif()
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(requested_architectures "${CMAKE_CUDA_ARCHITECTURES}")
    set(CMAKE_CUDA_ARCHITECTURES 80)  # For CMake's own test of the compiler.
    enable_language(CUDA)
    if(requested_architectures)
      set(CMAKE_CUDA_ARCHITECTURES ${requested_architectures})
    elseif(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
      set(CMAKE_CUDA_ARCHITECTURES 80-real 90a 100)
    else()
      set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
    endif()
  endif()
  if(CMAKE_CUDA_COMPILER AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.0)
    set(LASTBIT_HAS_CUDA ON)
  elseif(NOT LASTBIT_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "LASTBIT_CUDA is ON, and no nvcc 12.0 or later was found")
  endif()
endif()
if(LASTBIT_HAS_CUDA)
  message(STATUS "lastbit: building the cuda backend for ${CMAKE_CUDA_ARCHITECTURES}")
  if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # CMake before 3.25.2 does not know that nvcc has C++20.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;-lineinfo>")
elseif(LASTBIT_CUDA)
  message(STATUS "lastbit: leaving out the cuda backend: no nvcc 12.0 or later was found")
endif()
