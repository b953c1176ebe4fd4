# Each FOLDER/NAME_test.c is one cmocka program, and each bench/NAME.c one benchmark.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB SUPPORT_SOURCES CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${SUPPORT_SOURCES})
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC softpod_static internal PkgConfig::CMOCKA)

file(GLOB TEST_SOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
foreach(source ${TEST_SOURCES})
  string(REGEX REPLACE "^(.*)/(.*)\\.c$" "\\1_\\2" name ${source})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  if(source MATCHES "^(kernels|cpu)/")
    # A set that the CPU lacks is reported as skipped; see skip_unless_isa_is_available.
    foreach(isa ${ISAS})
      add_test(NAME ${name}_${isa} COMMAND ${name})
      set_tests_properties(${name}_${isa} PROPERTIES ENVIRONMENT SOFTPOD_MAX_ISA=${isa}
                                                     SKIP_RETURN_CODE 77 TIMEOUT 600)
    endforeach()
  else()
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600)
  endif()
endforeach()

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
