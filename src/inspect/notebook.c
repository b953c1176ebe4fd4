#include "inspect/notebook.h"

#include <stdio.h>
#include <string.h>

void *sp_note_alloc(sp_notebook *book, size_t count, size_t size) {
  void *memory = sp_arena_alloc(&book->arena, count, size);
  book->failed |= !memory;
  return memory;
}

void sp_note_put(sp_notebook *book, sp_map *map, const void *key, size_t size, void *value) {
  const void *copy = sp_arena_copy(&book->arena, key, size, 1);
  book->failed |= !copy || !sp_map_put(map, &book->arena, copy, size, value);
}

const char *sp_note_format(sp_notebook *book, const char *format, ...) {
  va_list args;
  va_start(args, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
  va_end(args);
  char *text = sp_note_alloc(book, size, 1);
  if (!text || !size) return "";
  va_start(args, format);
  vsnprintf(text, size, format, args);
  va_end(args);
  return text;
}

const char *sp_note_text(sp_notebook *book, sp_text *text) {
  const char *copy = sp_arena_string(&book->arena, sp_text_string(text), text->size);
  book->failed |= text->failed || !copy;
  sp_text_free(text);
  return copy ? copy : "";
}

const char *sp_note_status(sp_notebook *book, sp_status *status) {
  if (!status) return NULL;
  const char *message = sp_note_format(book, "%s", sp_status_message(status));
  book->failed |=
      sp_status_code(status) == SP_RESOURCE_EXHAUSTED && strstr(message, "out of memory");
  sp_status_free(status);
  return message;
}
