# Each FOLDER/NAME_test.c is one cmocka program, and each bench/NAME.c one benchmark.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_link_options(${WITHOUT_LTO})

file(GLOB SUPPORT_SOURCES CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${SUPPORT_SOURCES})
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC softpod_static internal PkgConfig::CMOCKA)

# For support/turkish.c. Without the locale's source, the tests that need it skip.
set(LOCALES ${CMAKE_CURRENT_BINARY_DIR}/locales)
if(NOT EXISTS ${LOCALES}/tr_TR.ISO-8859-9/LC_NUMERIC)
  file(MAKE_DIRECTORY ${LOCALES})
  execute_process(COMMAND localedef -i tr_TR -f ISO-8859-9 ${LOCALES}/tr_TR.ISO-8859-9 ERROR_QUIET)
endif()
set_property(SOURCE support/turkish.c PROPERTY COMPILE_DEFINITIONS LOCALES_FOLDER="${LOCALES}")

# A PJRT plugin that fails on request.
add_library(test_plugin MODULE pjrt/plugin/test_plugin.c)
set_target_properties(test_plugin PROPERTIES PREFIX "")
target_include_directories(test_plugin PRIVATE ../include ../src)
target_link_libraries(test_plugin PRIVATE Threads::Threads)

file(GLOB TEST_SOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
if(NOT TARGET server)
  list(FILTER TEST_SOURCES EXCLUDE REGEX "^serve/")
endif()
foreach(source ${TEST_SOURCES})
  string(REGEX REPLACE "^(.*)/(.*)\\.c$" "\\1_\\2" name ${source})
  add_executable(${name} ${source})
  if(source MATCHES "^serve/")
    target_link_libraries(${name} PRIVATE server)
  endif()
  target_link_libraries(${name} PRIVATE test_support)
  if(source MATCHES "^pjrt/")
    add_dependencies(${name} test_plugin)
    target_compile_definitions(${name} PRIVATE TEST_PLUGIN="$<TARGET_FILE:test_plugin>")
    if(CMAKE_CROSSCOMPILING_EMULATOR)
      list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "\",\"" words)
      target_compile_definitions(${name} PRIVATE "EMULATOR=\"${words}\",")
    endif()
  endif()
  if(source MATCHES "^(kernels|cpu)/")
    # A set that the CPU lacks is reported as skipped; see skip_unless_isa_is_available.
    foreach(isa ${ISAS})
      add_test(NAME ${name}_${isa} COMMAND ${name})
      set_tests_properties(${name}_${isa} PROPERTIES ENVIRONMENT SOFTPOD_MAX_ISA=${isa}
                                                     SKIP_RETURN_CODE 77 TIMEOUT 600)
    endforeach()
  else()
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
                         "LSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/pjrt/xla_leaks.supp'")
  endif()
endforeach()

add_subdirectory(fuzz)
add_subdirectory(starve)

# For pytest, emulated/ stands in for the build folder, with scripts in place of the programs.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  # An emulated program cannot start another, so the script does what `softpod serve` would.
  set(softpod_PRELUDE "[ \"$1\" = serve ] && shift && suffix=-serve")
  foreach(program softpod examples/classify)
    set(command "exec '${emulator}' '${CMAKE_BINARY_DIR}/${program}'$suffix \"$@\"")
    file(GENERATE OUTPUT ${CMAKE_BINARY_DIR}/emulated/${program}
         CONTENT "#!/bin/sh\nsuffix=\n${${program}_PRELUDE}\n${command}\n"
         FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  endforeach()
endif()

file(GLOB BENCH_SOURCES CONFIGURE_DEPENDS ${CMAKE_SOURCE_DIR}/bench/*.c)
foreach(source ${BENCH_SOURCES})
  get_filename_component(name ${source} NAME_WE)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE softpod_static internal)
endforeach()

# oneDNN is a peer in the kernel benchmark, if it is installed. Nothing else links it.
find_path(ONEDNN_INCLUDE dnnl.h)
find_library(ONEDNN_LIBRARY dnnl)
find_package(OpenMP QUIET COMPONENTS C)
if(ONEDNN_INCLUDE AND ONEDNN_LIBRARY AND OpenMP_C_FOUND)
  target_sources(bench_kernels PRIVATE ${CMAKE_SOURCE_DIR}/bench/onednn/onednn.c)
  target_compile_definitions(bench_kernels PRIVATE HAVE_ONEDNN)
  target_include_directories(bench_kernels SYSTEM PRIVATE ${ONEDNN_INCLUDE})
  target_link_libraries(bench_kernels PRIVATE ${ONEDNN_LIBRARY} ${OpenMP_C_LIBRARIES})
endif()
