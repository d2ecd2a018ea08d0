function(tidemark_bench name)
  add_executable(${name}_bench ${name}.cc)
  target_link_libraries(${name}_bench PRIVATE ${ARGN})
  target_compile_options(${name}_bench PRIVATE ${TIDEMARK_WARNINGS})
endfunction()

tidemark_bench(store tidemark_server)

# The program builds without these.
find_package(benchmark QUIET)
find_package(RapidJSON QUIET)
if(benchmark_FOUND AND RapidJSON_FOUND)
  tidemark_bench(formats tidemark_feed benchmark::benchmark)
endif()
