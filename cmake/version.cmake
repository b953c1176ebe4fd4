# Sets SOFTPOD_VERSION from the public header, which is the only place that states it.
set(header ${CMAKE_CURRENT_SOURCE_DIR}/include/softpod/softpod.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} definition REGEX "^#define SP_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" SOFTPOD_VERSION "${definition}")
