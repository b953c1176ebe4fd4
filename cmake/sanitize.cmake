# Builds with the sanitizers in SOFTPOD_SANITIZE, alike for GCC and clang.
set(SANITIZERS ${SOFTPOD_SANITIZE})
if(SANITIZERS MATCHES undefined)
  # CPUs disagree on what a float becomes in an integer that cannot hold it.
  string(APPEND SANITIZERS ,float-cast-overflow)
endif()
add_compile_options(-O1 -fsanitize=${SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
add_link_options(-fsanitize=${SANITIZERS})

if(CMAKE_C_COMPILER_ID STREQUAL Clang)
  # Unlike GCC's, this check refuses NULL + 0, which is how an empty array ends.
  add_compile_options(-fno-sanitize=pointer-overflow)
  if(SANITIZERS MATCHES address)
    add_compile_definitions(__SANITIZE_ADDRESS__=1)
  elseif(SANITIZERS MATCHES thread)
    add_compile_definitions(__SANITIZE_THREAD__=1)
  endif()
endif()
