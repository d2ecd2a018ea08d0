add_compile_options(${TIDEMARK_WARNINGS})

# A target of its own, since every user of a precompiled header must have all its definitions.
file(CONFIGURE OUTPUT cmake_pch_owner.cc CONTENT "")
add_library(tidemark_pch OBJECT ${CMAKE_CURRENT_BINARY_DIR}/cmake_pch_owner.cc)
target_link_libraries(tidemark_pch PRIVATE fmt::fmt tl::expected Threads::Threads)
target_precompile_headers(tidemark_pch PRIVATE common_headers.h)

set_source_files_properties(
  base/simd.cc            # Highway includes it again for each instruction set.
  encode/json/encoder.cc  # It flattens its calls, and would inline its neighbours too.
  cluster/values.cc         # It specializes templates that its neighbours instantiate.
  # In a unit GCC inlines less into these, which costs up to a tenth more instructions for each row.
  encode/avro/encoder.cc encode/avro/value.cc encode/debezium/encoder.cc encode/debezium/value.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# One static library per folder, from every source file below it.
function(tidemark_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(tidemark_${name} STATIC ${sources})
  tidemark_unity(tidemark_${name})
  target_include_directories(tidemark_${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
  target_link_libraries(tidemark_${name} ${ARGN})
  target_precompile_headers(tidemark_${name} REUSE_FROM tidemark_pch)
endfunction()

# A folder uses only folders listed above it.
tidemark_folder(base PUBLIC fmt::fmt tl::expected Threads::Threads
                absl::strings
                PRIVATE hwy::hwy PkgConfig::libdeflate CURL::libcurl OpenSSL::Crypto simdjson::simdjson)
tidemark_folder(row PUBLIC tidemark_base)
tidemark_folder(columnar PUBLIC tidemark_row
                PRIVATE absl::civil_time nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
tidemark_folder(aws PUBLIC tidemark_base
                PRIVATE OpenSSL::Crypto pugixml::pugixml nlohmann_json::nlohmann_json)
tidemark_folder(pg PUBLIC tidemark_row tidemark_aws PkgConfig::libpq
                PRIVATE nlohmann_json::nlohmann_json)
tidemark_folder(sql PUBLIC tidemark_row
                PRIVATE ${PG_QUERY_LIBRARY} PkgConfig::gmpxx OpenSSL::Crypto absl::civil_time
                        absl::inlined_vector nlohmann_json::nlohmann_json)
tidemark_unity(tidemark_sql BY_DIRECTORY)  # Its directories use one name for different types.
tidemark_folder(spec PUBLIC tidemark_sql)
tidemark_folder(rules PUBLIC tidemark_spec PRIVATE OpenSSL::Crypto nlohmann_json::nlohmann_json)
tidemark_folder(store PUBLIC tidemark_sql
                PRIVATE PkgConfig::rocksdb absl::flat_hash_set)
tidemark_folder(log PUBLIC tidemark_base absl::flat_hash_set PRIVATE PkgConfig::zstd)
tidemark_folder(source PUBLIC tidemark_rules tidemark_store tidemark_pg tidemark_log absl::flat_hash_map
                absl::hash
                PRIVATE tidemark_columnar nlohmann_json::nlohmann_json)
tidemark_folder(encode PUBLIC tidemark_spec tidemark_columnar
                PRIVATE absl::flat_hash_map absl::civil_time OpenSSL::Crypto simdjson::simdjson
                        nlohmann_json::nlohmann_json)
tidemark_folder(sink PUBLIC tidemark_encode tidemark_pg tidemark::rdkafka
                PRIVATE tidemark_store PkgConfig::zstd ZLIB::ZLIB OpenSSL::Crypto pugixml::pugixml
                        absl::flat_hash_set
                        absl::flat_hash_map nlohmann_json::nlohmann_json PkgConfig::rocksdb
                        roaring::roaring)
tidemark_unity(tidemark_sink APART iceberg)  # One unit of both would take long, and much memory.
tidemark_folder(feed PUBLIC tidemark_source tidemark_encode tidemark_sink
                PRIVATE nlohmann_json::nlohmann_json)
tidemark_folder(job PUBLIC tidemark_feed PRIVATE nlohmann_json::nlohmann_json)
tidemark_folder(cluster PUBLIC tidemark_job
                PRIVATE ZLIB::ZLIB OpenSSL::Crypto nlohmann_json::nlohmann_json)
tidemark_folder(server PUBLIC tidemark_cluster PRIVATE OpenSSL::SSL)
foreach(folder source encode server)
  target_compile_definitions(tidemark_${folder} PRIVATE TIDEMARK_VERSION="${PROJECT_VERSION}")
endforeach()

# What C++ programs link. It shows them only include/.
tidemark_folder(api PRIVATE tidemark_server)
target_include_directories(tidemark_api PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(tidemark_api PROPERTIES EXPORT_NAME tidemark INTERFACE_INCLUDE_DIRECTORIES
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>;$<INSTALL_INTERFACE:include>")
target_compile_features(tidemark_api PUBLIC cxx_std_20)
add_library(tidemark::tidemark ALIAS tidemark_api)

# The one user of Apache Arrow. A program finds it on its run path, at its first Parquet file.
if(TARGET Parquet::parquet_shared)
  file(GLOB module_sources CONFIGURE_DEPENDS parquet_module/*.cc)
  add_library(tidemark_parquet MODULE ${module_sources})
  tidemark_unity(tidemark_parquet)
  target_include_directories(tidemark_parquet PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(tidemark_parquet PRIVATE Parquet::parquet_shared)
  set_target_properties(tidemark_parquet PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                        CXX_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN)
  add_dependencies(tidemark_api tidemark_parquet)
endif()
target_link_options(tidemark_api INTERFACE
  "LINKER:-rpath,$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}>$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${TIDEMARK_MODULE_DIR}>")

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

tidemark_folder(verify PUBLIC tidemark_job
                PRIVATE simdjson::simdjson)
tidemark_folder(web PUBLIC tidemark_server
                PRIVATE Boost::headers PkgConfig::prometheus OpenSSL::SSL
                        nlohmann_json::nlohmann_json)
file(GLOB console_files CONFIGURE_DEPENDS web/console/*)
tidemark_embed(${CMAKE_CURRENT_BINARY_DIR}/embedded/console_files.inc ${console_files} ${DYGRAPHS_SCRIPT})
target_include_directories(tidemark_web SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
target_compile_definitions(tidemark_web PRIVATE TIDEMARK_VERSION="${PROJECT_VERSION}")

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(tidemark ${cli_sources})
tidemark_unity(tidemark)
target_link_libraries(tidemark PRIVATE tidemark_web tidemark_verify CLI11::CLI11)
target_precompile_headers(tidemark REUSE_FROM tidemark_pch)
target_compile_definitions(tidemark PRIVATE TIDEMARK_VERSION="${PROJECT_VERSION}")
set_target_properties(tidemark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN/../${TIDEMARK_MODULE_DIR})
add_dependencies(tidemark tidemark_api)
