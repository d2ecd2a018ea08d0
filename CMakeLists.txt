cmake_minimum_required(VERSION 3.25)
project(tidemark VERSION 0.2.0 LANGUAGES CXX)

option(TIDEMARK_TESTS "Build the unit tests and the example" OFF)
option(TIDEMARK_WERROR "Treat warnings as errors" OFF)
option(TIDEMARK_UNITY "Compile the files of each folder together" ON)
set(TIDEMARK_SANITIZER "" CACHE STRING "For -fsanitize: thread, or address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

include(cmake/dependencies.cmake)
include(cmake/arrow.cmake)
include(cmake/unity.cmake)
# Another project that adds this one gets only the library.
if(PROJECT_IS_TOP_LEVEL)
  find_package(Boost 1.81 REQUIRED)
  find_package(CLI11 REQUIRED)
  pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
  find_file(DYGRAPHS_SCRIPT dygraph.min.js PATHS /usr/share/javascript/dygraphs REQUIRED)
  include(cmake/embed.cmake)
endif()

# Designated initializers leave members at their defaults on purpose.
set(TIDEMARK_WARNINGS -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                      -Wno-missing-field-initializers $<$<BOOL:${TIDEMARK_WERROR}>:-Werror>)

# A unit includes its files by their whole paths, which would otherwise appear in messages.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

if(TIDEMARK_SANITIZER)
  add_compile_options(-fsanitize=${TIDEMARK_SANITIZER} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TIDEMARK_SANITIZER})
endif()

add_subdirectory(src)
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
include(cmake/install.cmake)
add_subdirectory(bench EXCLUDE_FROM_ALL)
add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)
if(TIDEMARK_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests/unit)
endif()
