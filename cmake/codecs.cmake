# Image decoders are optional. Without one, its ops fail with a message that says what to install.
function(use_codec name module source)
  pkg_check_modules(${name} ${module})
  if(${name}_FOUND)
    set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS SP_HAVE_${name}
                                                     INCLUDE_DIRECTORIES "${${name}_INCLUDE_DIRS}")
    target_link_libraries(internal INTERFACE ${${name}_LINK_LIBRARIES})
  endif()
endfunction()

use_codec(JPEG libjpeg>=2 src/hostops/images/jpeg.c)
use_codec(SPNG spng src/hostops/images/png.c)
