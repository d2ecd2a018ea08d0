find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(unit_tests ${sources})
target_include_directories(unit_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(unit_tests PRIVATE fuzz_targets tidemark::tidemark GTest::gmock_main rapidcheck)
target_compile_definitions(unit_tests PRIVATE TIDEMARK_ROOT="${PROJECT_SOURCE_DIR}")
target_compile_options(unit_tests PRIVATE -O0)  # They compile in half the time.
target_precompile_headers(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/src/common_headers.h <gmock/gmock.h>)
add_test(NAME unit COMMAND unit_tests)

if(TIDEMARK_SANITIZER)
  foreach(program unit_tests tidemark)
    target_sources(${program} PRIVATE ../sanitizers.cc)
  endforeach()
endif()
