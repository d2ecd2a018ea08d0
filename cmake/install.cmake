# The component "library" is for find_package(tidemark), and "program" is all that the .deb has.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tidemark)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
foreach(folder base row columnar aws pg sql spec rules store log source encode sink feed job cluster server api)
  install(TARGETS tidemark_${folder} EXPORT tidemark-targets ARCHIVE)
endforeach()
install(EXPORT tidemark-targets NAMESPACE tidemark:: DESTINATION ${package_dir})
install(DIRECTORY include/tidemark TYPE INCLUDE)
write_basic_package_version_file(tidemark-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tidemark-config.cmake cmake/dependencies.cmake
              ${PROJECT_BINARY_DIR}/tidemark-config-version.cmake DESTINATION ${package_dir})
if(EXISTS "${TIDEMARK_RDKAFKA}/librdkafka.a")
  install(DIRECTORY ${TIDEMARK_RDKAFKA}/ DESTINATION ${package_dir}/rdkafka)
  install(FILES ${TIDEMARK_RDKAFKA}/LICENSES.txt RENAME copyright.librdkafka TYPE DOC
          COMPONENT program)
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
set(generated ${PROJECT_BINARY_DIR}/generated)
install(TARGETS tidemark)
if(TARGET tidemark_parquet)
  install(TARGETS tidemark_parquet DESTINATION ${TIDEMARK_MODULE_DIR})
endif()
if(TIDEMARK_ARROW_LIBRARIES)
  install(FILES ${TIDEMARK_ARROW_LIBRARIES} DESTINATION ${TIDEMARK_MODULE_DIR})
  install(FILES ${TIDEMARK_ARROW}/LICENSE.txt RENAME copyright.arrow TYPE DOC)
  install(FILES ${TIDEMARK_ARROW}/NOTICE.txt RENAME NOTICE.arrow TYPE DOC)
endif()
install(CODE "
  file(MAKE_DIRECTORY \"${generated}\")
  foreach(kind man bash zsh fish)
    execute_process(COMMAND \"$<TARGET_FILE:tidemark>\" generate \${kind}
                    OUTPUT_FILE \"${generated}/\${kind}\" COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
  execute_process(COMMAND gzip -9nf \"${generated}/man\" COMMAND_ERROR_IS_FATAL ANY)")
set(share ${CMAKE_INSTALL_DATADIR})
install(FILES ${generated}/man.gz RENAME tidemark.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${generated}/bash RENAME tidemark DESTINATION ${share}/bash-completion/completions)
install(FILES ${generated}/zsh RENAME _tidemark DESTINATION ${share}/zsh/vendor-completions)
install(FILES ${generated}/fish RENAME tidemark.fish DESTINATION ${share}/fish/vendor_completions.d)
install(FILES deploy/alerts.yml deploy/dashboard.json DESTINATION ${share}/tidemark)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
# The console has a copy of the chart library.
install(FILES /usr/share/doc/libjs-dygraphs/copyright RENAME copyright.dygraphs TYPE DOC OPTIONAL)

# These name /usr and /etc, so only the .deb has them.
install(FILES deploy/tidemark.service DESTINATION /lib/systemd/system
        COMPONENT service EXCLUDE_FROM_ALL)
install(FILES deploy/tidemark.env RENAME tidemark DESTINATION /etc/default
        PERMISSIONS OWNER_READ OWNER_WRITE COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL program service)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "Tidemark's maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "changefeeds for PostgreSQL")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Tidemark sends the changes to tables, with resolved timestamps, to Kafka,\nfiles, S3, Iceberg, webhooks or another PostgreSQL.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, postgresql-client")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/deploy/debian/*)
include(CPack)
