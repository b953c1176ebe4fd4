# Run by cpack. Its own search would make MPI a dependency, although only the module needs it.
function(packages_needed_by result)
  set(scratch ${CPACK_SOFTPOD_BUILD}/package)
  file(WRITE ${scratch}/debian/control "")
  list(TRANSFORM ARGN PREPEND ${CPACK_SOFTPOD_BUILD}/)
  execute_process(COMMAND dpkg-shlibdeps -O --warnings=0 ${ARGN} WORKING_DIRECTORY ${scratch}
                  OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "dpkg-shlibdeps, from the package dpkg-dev, failed: ${failed}")
  endif()
  string(REPLACE "shlibs:Depends=" "" found "${found}")
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

packages_needed_by(libraries softpod libsoftpod.so ${CPACK_SOFTPOD_SERVER})
string(PREPEND CPACK_DEBIAN_PACKAGE_DEPENDS "${libraries}, ")

if(CPACK_SOFTPOD_HAS_MPI)
  packages_needed_by(libraries softpod-mpi.so)
  string(REGEX REPLACE "libc6[^,]*, " "" CPACK_DEBIAN_PACKAGE_SUGGESTS "${libraries}, openmpi-bin")
endif()
