collect_sources(server_sources server)
find_dependency_library(microhttpd microhttpd.h libmicrohttpd-dev) # loaded when serving starts

add_library(loquo_server STATIC ${server_sources})
target_include_directories(loquo_server PUBLIC ${PROJECT_SOURCE_DIR} PRIVATE ${microhttpd_INCLUDE_DIR})
target_link_libraries(loquo_server PUBLIC loquo_static dependency::nettle)
