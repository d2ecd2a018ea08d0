add_executable(store_bench store.cc)
target_link_libraries(store_bench PRIVATE tidemark_server)
target_compile_options(store_bench PRIVATE ${TIDEMARK_WARNINGS})
