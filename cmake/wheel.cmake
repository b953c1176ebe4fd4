# What pip's build adds to python/softpod. The MPI module is left out, since it works only with the
# MPI that it was built for.

# A wheel cannot hold symbolic links, so the library has one name.
set_property(TARGET softpod_shared PROPERTY SOVERSION)
install(TARGETS softpod_shared softpod_tensorflow LIBRARY DESTINATION softpod/lib)
install(TARGETS softpod RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
if(TARGET server)
  install(TARGETS softpod_serve RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
# man and bash-completion look in the share/ beside a folder on the PATH.
install(DIRECTORY share DESTINATION ${SKBUILD_DATA_DIR})
