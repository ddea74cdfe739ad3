# A project of its own, so that Clang compiles only the parsers. run.sh builds and runs it.
cmake_minimum_required(VERSION 3.22)
project(lastbit_parser_fuzzer LANGUAGES CXX)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

set(root ${PROJECT_SOURCE_DIR}/../..)
set(sources base/files base/json base/parallel base/text base/zeroed_array files/case_file files/checkpoint
  files/definition_json files/layout_json files/npy
  files/safetensors files/tensor_file files/zip judge/large_tensor)
list(TRANSFORM sources REPLACE "(.+)" "${root}/harness/\\1.cpp")
file(GLOB model CONFIGURE_DEPENDS ${root}/harness/model/*.cpp)
add_executable(fuzz-parsers parsers.cpp ${sources} ${model} ${root}/reference/format.cpp)
target_link_libraries(fuzz-parsers PRIVATE fmt::fmt-header-only nlohmann_json::nlohmann_json ZLIB::ZLIB)

file(GLOB executor CONFIGURE_DEPENDS ${root}/emulator/ptx/*.cpp ${root}/emulator/ptx/*/*.cpp)
list(FILTER executor EXCLUDE REGEX /ptx/runtime/)
add_executable(fuzz-ptx ptx.cpp ${executor})
target_include_directories(fuzz-ptx PRIVATE ${root}/include)
target_compile_options(fuzz-ptx PRIVATE -fno-strict-aliasing -Wno-psabi)
foreach(source IN LISTS executor)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()
set_target_properties(fuzz-ptx PROPERTIES UNITY_BUILD_MODE GROUP)

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
foreach(target fuzz-parsers fuzz-ptx)
  # Most of the time goes to headers, which one unit reads once.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(${target} PRIVATE ${root})
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_options(${target} PRIVATE ${sanitizers} -gline-tables-only -D_GLIBCXX_ASSERTIONS -Wno-deprecated-declarations)
  target_link_options(${target} PRIVATE ${sanitizers})
endforeach()
