# The program's own folder has no library.
file(GLOB connector_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/connector/*.cc)
add_library(fuzz_targets STATIC targets.cc settings_targets.cc ${connector_sources})
target_include_directories(fuzz_targets PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(fuzz_targets PUBLIC tidemark_server tidemark_verify)

add_executable(fuzzer main.cc)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
