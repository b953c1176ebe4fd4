# `cmake --install`. Every installed file finds the others by a relative path, so the tree can move.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(SOFTPOD_INSTALL_PYTHONDIR lib/python3/dist-packages
    CACHE STRING "Where to install the Python package, under the prefix")
set(STAGED ${CMAKE_BINARY_DIR}/package)

# The path from one installed folder to another.
function(relative_path result from to)
  get_filename_component(from "${from}" ABSOLUTE BASE_DIR ${CMAKE_INSTALL_PREFIX})
  get_filename_component(to "${to}" ABSOLUTE BASE_DIR ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH path ${from} ${to})
  string(REGEX REPLACE "/$" "" path "${path}")
  set(${result} ${path} PARENT_SCOPE)
endfunction()

# ---- The program and the library ----

set(MODULES ${CMAKE_INSTALL_LIBDIR}/softpod)
relative_path(bin_to_modules ${CMAKE_INSTALL_BINDIR} ${MODULES})
set_target_properties(softpod PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_modules})
set_target_properties(softpod_shared PROPERTIES INSTALL_RPATH $ORIGIN/softpod EXPORT_NAME softpod)
# CMake would otherwise reserve room with empty entries, which stand for the current folder.
set_target_properties(softpod softpod_shared PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                                                        INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS softpod)
if(TARGET server)
  set_target_properties(softpod_serve PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                                                 INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS softpod_serve)
endif()
install(TARGETS softpod_shared EXPORT softpod INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/softpod TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
if(TARGET softpod_mpi)
  # An MPI outside the system's folders is found by the path that it was linked with.
  set_target_properties(softpod_mpi PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                                               INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS softpod_mpi LIBRARY DESTINATION ${MODULES})
endif()

# ---- The man page and the shells' completion, which scripts/write_share.py wrote ----

install(DIRECTORY share/man/ TYPE MAN)
install(DIRECTORY share/bash-completion share/fish share/zsh TYPE DATA)
# Under /usr, Debian's zsh looks only here.
install(FILES share/zsh/site-functions/_softpod
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)

# ---- For pkg-config and find_package ----

relative_path(PKGCONFIG_TO_INCLUDE ${CMAKE_INSTALL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_INCLUDEDIR})
configure_file(cmake/softpod.pc.in ${STAGED}/softpod.pc @ONLY)
install(FILES ${STAGED}/softpod.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CONFIG_FOLDER ${CMAKE_INSTALL_LIBDIR}/cmake/softpod)
install(EXPORT softpod NAMESPACE softpod:: FILE softpodConfig.cmake DESTINATION ${CONFIG_FOLDER})
write_basic_package_version_file(${STAGED}/softpodConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${STAGED}/softpodConfigVersion.cmake DESTINATION ${CONFIG_FOLDER})

# ---- The Python package ----

set(PYTHON_LIBRARIES ${SOFTPOD_INSTALL_PYTHONDIR}/softpod/lib)
install(DIRECTORY python/softpod DESTINATION ${SOFTPOD_INSTALL_PYTHONDIR}
        PATTERN __pycache__ EXCLUDE)
install(TARGETS softpod_tensorflow LIBRARY DESTINATION ${PYTHON_LIBRARIES})

relative_path(python_to_lib ${PYTHON_LIBRARIES} ${CMAKE_INSTALL_LIBDIR})
get_target_property(soversion softpod_shared SOVERSION)
file(MAKE_DIRECTORY ${STAGED}/links)
foreach(name libsoftpod.so libsoftpod.so.${soversion})
  file(CREATE_LINK ${python_to_lib}/libsoftpod.so.${soversion} ${STAGED}/links/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${STAGED}/links/ DESTINATION ${PYTHON_LIBRARIES})

# So that pip and pytest know of it.
file(WRITE ${STAGED}/dist-info/METADATA
     "Metadata-Version: 2.1\nName: softpod\nVersion: ${PROJECT_VERSION}\nRequires-Dist: numpy\n")
file(WRITE ${STAGED}/dist-info/entry_points.txt "[pytest11]\nsoftpod = softpod.pytest_plugin\n")
install(DIRECTORY ${STAGED}/dist-info/
        DESTINATION ${SOFTPOD_INSTALL_PYTHONDIR}/softpod-${PROJECT_VERSION}.dist-info)

include(cmake/debian/package.cmake)
