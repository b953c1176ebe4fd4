# A small step spends much of its time in calls between these files, so they are optimised together
# when they are linked. Their objects hold ordinary code too, which the tests link to save time.
include(CheckIPOSupported)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT SOFTPOD_SANITIZE AND NOT DEFINED HAS_LTO)
  check_ipo_supported(RESULT supported)
  set(HAS_LTO ${supported} CACHE INTERNAL "The compiler can optimise as it links")
endif()

if(HAS_LTO AND NOT SOFTPOD_SANITIZE)
  file(GLOB STEP_SOURCES CONFIGURE_DEPENDS src/base/*.c src/tensor/*.c src/runtime/*.c
       src/runtime/executor/*.c src/runtime/launch/*.c)
  list(APPEND STEP_SOURCES src/api/step.c src/cpu/cpu.c src/cpu/gang.c src/cpu/product.c
       src/eval/collective.c src/eval/eval.c src/eval/movement.c src/kernels/isa.c
       src/kernels/loop/fold.c src/kernels/loop/run.c src/kernels/ranges.c)
  set_property(SOURCE ${STEP_SOURCES} APPEND PROPERTY COMPILE_OPTIONS -flto -ffat-lto-objects)
  add_link_options(-flto=auto)
  set(WITHOUT_LTO -fno-lto)
endif()
