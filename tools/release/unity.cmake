# Makes the last release's own build a unity build, which compiles sooner. ./dev gives it
# to that build as CMAKE_PROJECT_INCLUDE.
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/unity.cmake)

function(unite_release)
  set(TIDEMARK_UNITY ON)
  get_directory_property(targets DIRECTORY src BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM targets tidemark_pch)
  foreach(target IN LISTS targets)
    tidemark_unity(${target} BY_DIRECTORY)
  endforeach()
  # Each of these shares a name with a file beside it, or cannot be part of a unit.
  set(alone
      base/simd base/sorter encode/avro/value encode/json/encoder job/cluster/values
      sink/storage/shelf source/postgres/inspection source/postgres/pgoutput
      sql/expr/json_builtins sql/expr/time_builtins sql/feed_query store/recent_writes
      store/sequences verify/digest web/history)
  list(TRANSFORM alone REPLACE .+ "src/\\0.cc")
  set_source_files_properties(${alone} DIRECTORY src PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

cmake_language(DEFER CALL unite_release)
