set(TIDEMARK_RDKAFKA ${CMAKE_CURRENT_LIST_DIR}/rdkafka)
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/tidemark-targets.cmake)
