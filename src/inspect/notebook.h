// An arena that remembers running out of memory, so that a description needs only one check.
#pragma once

#include "base/map.h"
#include "base/text.h"

typedef struct sp_notebook {
  sp_arena arena;
  bool failed;
} sp_notebook;

// Zeroed, or NULL.
void *sp_note_alloc(sp_notebook *book, size_t count, size_t size);
#define SP_NOTE_NEW(book, type, count) ((type *)sp_note_alloc(book, (size_t)(count), sizeof(type)))
#define SP_NOTE_PUSH(book, vector, ...)                                                            \
  ((void)(SP_PUSH(&(book)->arena, vector, __VA_ARGS__) || ((book)->failed = true)))
// The key is copied.
void sp_note_put(sp_notebook *book, sp_map *map, const void *key, size_t size, void *value);

// Each of these gives "" without memory.
SP_PRINTF(2, 3) const char *sp_note_format(sp_notebook *book, const char *format, ...);
// Frees the text.
const char *sp_note_text(sp_notebook *book, sp_text *text);
// Frees the status, and gives its message. NULL for success.
const char *sp_note_status(sp_notebook *book, sp_status *status);
