include(GoogleTest)
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(unit_tests ${sources})
tidemark_unity(unit_tests BY_DIRECTORY)
target_include_directories(unit_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(unit_tests PRIVATE fuzz_targets tidemark::tidemark GTest::gmock_main rapidcheck)
target_compile_definitions(unit_tests PRIVATE TIDEMARK_ROOT="${PROJECT_SOURCE_DIR}")
target_compile_options(unit_tests PRIVATE -O0)  # They compile in half the time.
target_precompile_headers(unit_tests PRIVATE ${PROJECT_SOURCE_DIR}/src/common_headers.h <gmock/gmock.h>)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

if(TIDEMARK_SANITIZER)
  foreach(program unit_tests tidemark)
    target_sources(${program} PRIVATE ../sanitizers.cc)
  endforeach()
endif()
