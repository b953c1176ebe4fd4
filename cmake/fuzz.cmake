# SOFTPOD_FUZZ builds the targets in tests/fuzz with libFuzzer; see docs/testing.md.
if(NOT SOFTPOD_FUZZ)
  return()
endif()
if(NOT CMAKE_C_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "SOFTPOD_FUZZ needs -DCMAKE_C_COMPILER=clang")
endif()

add_compile_options(-gline-tables-only -fsanitize=fuzzer-no-link)
add_link_options(-fsanitize=fuzzer-no-link)
# Tracing the kernels would only slow them, and their other variants would double the build.
set(KERNEL_OPTIONS -fno-sanitize=fuzzer-no-link)
add_compile_definitions(SP_PORTABLE_ONLY)
set(ISAS portable)
