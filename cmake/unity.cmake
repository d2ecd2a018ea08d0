# Compiles a target's files as one unit, or with BY_DIRECTORY as one for each directory, so that
# the headers and templates which they share are compiled once. APART names one directory that
# is a unit of its own.
function(tidemark_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TIDEMARK_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  # GCC takes each file of a unit for a header, where this warning would be right.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  cmake_parse_arguments(PARSE_ARGV 1 arg BY_DIRECTORY APART "")
  if(NOT arg_BY_DIRECTORY AND NOT arg_APART)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH directory)
    cmake_path(GET directory FILENAME group)
    if(arg_APART AND NOT group STREQUAL arg_APART)
      set(group rest)
    endif()
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
