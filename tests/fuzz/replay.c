// Stands in for libFuzzer: gives the target each file that is named, or is in a folder that is.
#include <glob.h>
#include <stdio.h>

#include "fuzz/fuzz.h"
#include "io/file.h"

static void replay(const char *path) {
  sp_arena arena = {0};
  sp_bytes content;
  fprintf(stderr, "%s\n", path);
  REQUIRE_OK(sp_read_file(path, INT32_MAX, &arena, &content));
  // The copy has no terminator, so a sanitizer sees any read beyond its end.
  const uint8_t *data = sp_arena_copy(&arena, content.data, content.size, 1);
  REQUIRE(data);
  LLVMFuzzerTestOneInput(data, content.size);
  sp_arena_free(&arena);
}

int main(int argc, char **argv) {
  sp_arena arena = {0};
  size_t replayed = 0;
  for (int i = 1; i < argc; i++) {
    const char *pattern = sp_arena_format(&arena, sp_is_folder(argv[i]) ? "%s/*" : "%s", argv[i]);
    REQUIRE(pattern);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t n = 0; n < found.gl_pathc; n++, replayed++) replay(found.gl_pathv[n]);
    globfree(&found);
  }
  sp_arena_free(&arena);
  printf("Replayed %zu inputs\n", replayed);
  return replayed ? 0 : 1;
}
