add_executable(lastbit-fuzz check_fuzzer.cpp)
target_link_libraries(lastbit-fuzz PRIVATE lastbit_properties lastbit_emu_subjects)
target_link_options(lastbit-fuzz PRIVATE -fsanitize=fuzzer)
