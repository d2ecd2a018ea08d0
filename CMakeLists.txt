cmake_minimum_required(VERSION 3.25)
project(tidemark VERSION 0.1.0 LANGUAGES CXX)

option(TIDEMARK_TESTS "Build the unit tests and the example" OFF)
option(TIDEMARK_WERROR "Treat warnings as errors" OFF)
set(TIDEMARK_SANITIZER "" CACHE STRING "For -fsanitize: thread, or address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tl-expected REQUIRED)
pkg_check_modules(gmpxx REQUIRED IMPORTED_TARGET gmpxx)
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET rdkafka)
pkg_check_modules(rocksdb REQUIRED IMPORTED_TARGET rocksdb)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
find_library(PG_QUERY_LIBRARY pg_query REQUIRED)

# Designated initializers leave members at their defaults on purpose.
set(TIDEMARK_WARNINGS -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                      -Wno-missing-field-initializers $<$<BOOL:${TIDEMARK_WERROR}>:-Werror>)

if(TIDEMARK_SANITIZER)
  add_compile_options(-fsanitize=${TIDEMARK_SANITIZER} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TIDEMARK_SANITIZER})
endif()

add_subdirectory(src)
add_subdirectory(bench EXCLUDE_FROM_ALL)
if(TIDEMARK_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests/unit)
endif()
