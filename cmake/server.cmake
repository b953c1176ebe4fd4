# softpod-serve, which `softpod serve` becomes. Nothing else links against the HTTP libraries.
pkg_check_modules(HTTP_LIBRARIES IMPORTED_TARGET libmicrohttpd>=0.9.75 libnghttp2)
if(HTTP_LIBRARIES_FOUND)
  # The guard against floods of resets came in 1.57, and distributions add it to older versions.
  include(CheckLibraryExists)
  check_library_exists(PkgConfig::HTTP_LIBRARIES nghttp2_option_set_stream_reset_rate_limit ""
                       NGHTTP2_LIMITS_RESETS)
endif()
if(NOT HTTP_LIBRARIES_FOUND OR NOT NGHTTP2_LIMITS_RESETS)
  message(STATUS "Without libmicrohttpd and a recent nghttp2, there is no `softpod serve`")
  add_custom_target(softpod_serve)
  return()
endif()

file(GLOB SERVER_SCHEMAS CONFIGURE_DEPENDS server/proto/*.proto)
compile_schemas(SERVER_PROTO_SOURCES server/proto ${SERVER_SCHEMAS})
add_custom_target(server_protos DEPENDS ${SERVER_PROTO_SOURCES})

file(GLOB_RECURSE SERVER_SOURCES CONFIGURE_DEPENDS server/*.c)
list(REMOVE_ITEM SERVER_SOURCES ${PROJECT_SOURCE_DIR}/server/main.c)
add_library(server STATIC ${SERVER_SOURCES} ${SERVER_PROTO_SOURCES}
                          cli/common/flags.c cli/common/names.c cli/common/report.c cli/common/text.c)
target_include_directories(server PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/server)
target_link_libraries(server PUBLIC softpod_static internal PkgConfig::HTTP_LIBRARIES)
add_dependencies(server protos server_protos)

add_executable(softpod_serve server/main.c)
set_target_properties(softpod_serve PROPERTIES OUTPUT_NAME softpod-serve)
target_link_libraries(softpod_serve PRIVATE server)

# The ceiling in `make bench-serve`.
if(NOT SKBUILD)
  add_executable(bench_echo EXCLUDE_FROM_ALL bench/serve/echo.c)
  target_link_libraries(bench_echo PRIVATE PkgConfig::HTTP_LIBRARIES)
endif()
