find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

add_library(lastbit_harness STATIC
  # What a case is, and where cases come from.
  case_file.cpp draw.cpp fill.cpp given.cpp op.cpp param.cpp shrink.cpp source.cpp space.cpp tensor.cpp want.cpp
  # Who computes.
  backends.cpp install.cpp plugin.cpp wire.cpp worker.cpp
  # Judging and reporting.
  arena.cpp bench.cpp campaign.cpp check.cpp judge.cpp pattern.cpp report.cpp report_files.cpp report_text.cpp
  # Files and small tools.
  files.cpp json.cpp npy.cpp parallel.cpp progress.cpp safetensors.cpp tensor_file.cpp text.cpp
)
target_link_libraries(lastbit_harness PUBLIC
  lastbit_headers lastbit_reference fmt::fmt-header-only nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

add_executable(lastbit-worker worker_main.cpp)
target_link_libraries(lastbit-worker PRIVATE lastbit_harness)
set_target_properties(lastbit-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${LASTBIT_BACKEND_DIR})
