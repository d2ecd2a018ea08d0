add_executable(embed embed.cc)
target_link_libraries(embed PRIVATE tidemark::tidemark)
target_compile_options(embed PRIVATE ${TIDEMARK_WARNINGS})
