# `cpack` makes a .deb of all that is installed.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT "The softpod authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "software TPU pod")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "softpod runs TensorFlow TPU programs on CPUs. This package has the program,
the C library with its header, and the Python package.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "python3 (>= 3.10), python3-numpy (>= 1:1.24)")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/prerm
                                       ${CMAKE_CURRENT_LIST_DIR}/triggers)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/depends.cmake)
set(CPACK_SOFTPOD_BUILD ${CMAKE_BINARY_DIR})
if(TARGET server)
  set(CPACK_SOFTPOD_SERVER softpod-serve)
endif()
if(TARGET softpod_mpi)
  set(CPACK_SOFTPOD_HAS_MPI ON)
endif()
include(CPack)
