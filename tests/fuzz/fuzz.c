#include "fuzz/fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/files.h"

void broken_promise(const char *promise, const char *file, int line) {
  fprintf(stderr, "%s:%d: broken promise: %s\n", file, line, promise);
  abort();
}

void require_ok(sp_status *status, const char *file, int line) {
  if (status) broken_promise(sp_status_message(status), file, line);
}

bool accepted(sp_status *status) {
  if (!status) return true;
  if (sp_status_code(status) == SP_INTERNAL) REQUIRE_OK(status);
  REQUIRE(sp_status_code(status) != SP_OK && *sp_status_message(status));
  sp_status_free(status);
  return false;
}

bool same_bytes(sp_bytes a, sp_bytes b) {
  return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

uint8_t take_byte(sp_bytes *input) {
  if (!input->size) return 0;
  input->size--;
  return (uint8_t)*input->data++;
}

sp_bytes take_part(sp_bytes *input, sp_arena *arena) {
  const sp_bytes separator = BYTES("\n--8<--\n");
  const char *end = memmem(input->data, input->size, separator.data, separator.size);
  size_t size = end ? (size_t)(end - input->data) : input->size;
  sp_bytes part = {sp_arena_copy(arena, input->data, size, 1), size};
  REQUIRE(part.data);
  size_t taken = end ? size + separator.size : size;
  *input = (sp_bytes){input->data + taken, input->size - taken};
  return part;
}

const char *fuzz_folder(void) {
  static const char *folder;
  if (!folder) folder = scratch_path(".");
  return folder;
}

const char *write_fuzz_file(const char *name, sp_bytes content, sp_arena *arena) {
  const char *path = sp_arena_format(arena, "%s/%s", fuzz_folder(), name);
  REQUIRE(path);
  unlink(path); // The old file may still be mapped.
  int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  REQUIRE(file >= 0 && write(file, content.data, content.size) == (ssize_t)content.size);
  close(file);
  return path;
}
