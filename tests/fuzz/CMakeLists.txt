add_library(fuzz_targets STATIC targets.cc)
target_include_directories(fuzz_targets PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(fuzz_targets PUBLIC tidemark_server tidemark_verify)

add_executable(fuzzer main.cc)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
