# softpod's programs, linked so that their calls fail on request; see docs/testing.md.
# ThreadSanitizer must own the heap and the threads, which these programs take over.
if(SOFTPOD_SANITIZE MATCHES thread OR SOFTPOD_FUZZ OR CMAKE_CROSSCOMPILING)
  return()
endif()

file(GLOB STARVE_SOURCES CONFIGURE_DEPENDS *.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${STARVE_SOURCES})
add_library(starve OBJECT ${STARVE_SOURCES})
target_include_directories(starve PRIVATE ..)
target_link_libraries(starve PUBLIC softpod_static internal)
if(SOFTPOD_SANITIZE MATCHES address)
  target_compile_definitions(starve PRIVATE UNDER_ADDRESS_SANITIZER)
endif()

foreach(source ${STARVE_SOURCES})
  file(STRINGS ${source} definitions REGEX "^WRAP\\(")
  foreach(definition ${definitions})
    string(REGEX REPLACE "^WRAP\\([^,]+, ([a-z0-9_]+).*" "\\1" name "${definition}")
    target_link_options(starve INTERFACE LINKER:--wrap=${name})
  endforeach()
endforeach()

# Its backtrace is many times faster than the C library's.
find_library(UNWIND_LIBRARY libunwind.so.8)
if(UNWIND_LIBRARY)
  target_link_libraries(starve INTERFACE ${UNWIND_LIBRARY})
endif()

add_executable(starved_softpod $<TARGET_OBJECTS:softpod>)
add_dependencies(starved_softpod softpod)
target_link_libraries(starved_softpod PRIVATE starve PkgConfig::LIBZIP)
if(TARGET server)
  add_executable(starved_serve ${PROJECT_SOURCE_DIR}/server/main.c)
  target_link_libraries(starved_serve PRIVATE starve server)
endif()
