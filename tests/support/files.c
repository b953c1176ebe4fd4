#include "support/files.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "io/file.h"

void check_bytes(sp_bytes got, sp_bytes want, const char *file, int line) {
  _assert_int_equal(got.size, want.size, file, line);
  if (want.size) _assert_memory_equal(got.data, want.data, want.size, file, line);
}

sp_arena *test_arena(void) {
  static sp_arena arena;
  return &arena;
}

static char *scratch_folder;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
  (void)info, (void)kind, (void)place;
  return remove(path);
}

static void remove_scratch_folder(void) {
  nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name) {
  if (!scratch_folder) {
    const char *parent = getenv("TMPDIR");
    scratch_folder = sp_arena_format(test_arena(), "%s/softpod-XXXXXX", parent ? parent : P_tmpdir);
    assert_non_null(mkdtemp(scratch_folder));
    assert_int_equal(atexit(remove_scratch_folder), 0);
  }
  char *path = sp_arena_format(test_arena(), "%s/%s", scratch_folder, name);
  for (char *slash = path + strlen(scratch_folder); (slash = strchr(slash + 1, '/'));) {
    *slash = 0;
    assert_true(sp_is_folder(path) || !mkdir(path, 0700));
    *slash = '/';
  }
  return path;
}

const char *write_scratch(const char *name, sp_bytes content) {
  const char *path = scratch_path(name);
  unlink(path); // Some file systems flush a file that is overwritten.
  FILE *file = fopen(path, "wb");
  assert_non_null(file);
  assert_int_equal(fwrite(content.data, 1, content.size, file), content.size);
  assert_int_equal(fclose(file), 0);
  return path;
}

sp_bytes file_content(const char *path) {
  sp_bytes content;
  assert_ok(sp_read_file(path, INT32_MAX, test_arena(), &content));
  return content;
}

sp_bytes joined(sp_bytes first, sp_bytes second) {
  char *data = SP_NEW(test_arena(), char, first.size + second.size);
  memcpy(mempcpy(data, first.data, first.size), second.data, second.size);
  return (sp_bytes){data, first.size + second.size};
}

sp_bytes with_flipped_bit(sp_bytes original, size_t offset) {
  char *data = sp_arena_copy(test_arena(), original.data, original.size, 1);
  data[offset] ^= 1;
  return (sp_bytes){data, original.size};
}

sp_bytes mutated(sp_bytes original, test_random *random, sp_arena *arena) {
  enum { MAX_EDITS = 3, MAX_RUN = 16 };
  static const char telling[] = "\0\1\x7f\x80\xff{}<>[]\"'\\:,#-.0xeu\n";
  char *data = SP_NEW(arena, char, original.size + (size_t)MAX_EDITS * MAX_RUN);
  memcpy(data, original.data, original.size);
  int64_t size = (int64_t)original.size;
  for (int64_t edits = random_between(random, 1, MAX_EDITS); edits > 0 && size > 0; edits--) {
    int64_t at = random_between(random, 0, size - 1);
    int64_t run = random_between(random, 1, sp_min_i64(MAX_RUN, size - at));
    switch (random_between(random, 0, 7)) {
    case 0: size = at; break;
    case 1:
      size -= run;
      memmove(data + at, data + at + run, (size_t)(size - at));
      break;
    case 2:
      memmove(data + at + run, data + at, (size_t)(size - at));
      size += run;
      break;
    case 3:
    case 4: data[at] = telling[random_between(random, 0, sizeof telling - 2)]; break;
    default: data[at] ^= (char)(1 << random_between(random, 0, 7));
    }
  }
  // An exact copy lets a sanitizer see any read beyond the end.
  return (sp_bytes){sp_arena_copy(arena, data, (size_t)size, 1), (size_t)size};
}

int fuzz_rounds(int usual) {
  const char *scale = getenv("SOFTPOD_FUZZ_SCALE");
  return scale ? usual * (int)strtol(scale, NULL, 10) : usual;
}
