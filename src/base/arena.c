#include "base/arena.h"

#include <limits.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>

#include "base/poison.h"
#include "base/recycle.h"

enum { ALIGNMENT = 16, FIRST_CHUNK = 1024, LARGEST_CHUNK = 1 << 20 };

struct sp_arena_chunk {
  struct sp_arena_chunk *previous;
  size_t size; // With this header.
  alignas(ALIGNMENT) char bytes[];
};

struct sp_arena_cleanup {
  struct sp_arena_cleanup *previous;
  void (*run)(void *);
  void *object;
};

static bool add_chunk(sp_arena *arena, size_t least) {
  size_t size = arena->chunks ? 2 * arena->chunks->size : FIRST_CHUNK;
  if (size > LARGEST_CHUNK) size = LARGEST_CHUNK;
  if (size < sizeof *arena->chunks + least) size = sizeof *arena->chunks + least;
  struct sp_arena_chunk *chunk = sp_block_alloc(size);
  if (!chunk) return false;
  chunk->previous = arena->chunks;
  chunk->size = size;
  sp_poison(chunk->bytes, size - sizeof *chunk);
  arena->chunks = chunk;
  arena->next = chunk->bytes;
  arena->end = (char *)chunk + size;
  return true;
}

static void *take(sp_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) return NULL;
  size_t padded = (bytes + SP_POISON_GAP + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
  bool fits = arena->next && padded <= (size_t)(arena->end - arena->next);
  if (!fits && !add_chunk(arena, padded)) return NULL;
  void *memory = arena->next;
  arena->next += padded;
  sp_unpoison(memory, bytes);
  return memory;
}

void *sp_arena_alloc(sp_arena *arena, size_t count, size_t size) {
  void *memory = take(arena, count, size);
  return memory ? memset(memory, 0, count * size) : NULL;
}

void *sp_arena_copy(sp_arena *arena, const void *items, size_t count, size_t size) {
  void *memory = take(arena, count, size);
  if (memory && count) memcpy(memory, items, count * size);
  return memory;
}

char *sp_arena_string(sp_arena *arena, const char *bytes, size_t size) {
  char *string = take(arena, size + 1, 1);
  if (!string) return NULL;
  if (size) memcpy(string, bytes, size);
  string[size] = 0;
  return string;
}

char *sp_arena_format(sp_arena *arena, const char *format, ...) {
  va_list args;
  va_start(args, format);
  int length = vsnprintf(NULL, 0, format, args);
  va_end(args);
  char *string = length < 0 ? NULL : take(arena, (size_t)length + 1, 1);
  if (!string) return NULL;
  va_start(args, format);
  vsnprintf(string, (size_t)length + 1, format, args);
  va_end(args);
  return string;
}

bool sp_arena_defer(sp_arena *arena, void (*cleanup)(void *), void *object) {
  struct sp_arena_cleanup *entry = take(arena, 1, sizeof *entry);
  if (!entry) {
    cleanup(object);
    return false;
  }
  *entry = (struct sp_arena_cleanup){arena->cleanups, cleanup, object};
  arena->cleanups = entry;
  return true;
}

void sp_arena_lend(sp_arena *arena, void *buffer, size_t size) {
  arena->next = buffer;
  arena->end = arena->next + size;
}

void sp_arena_free(sp_arena *arena) {
  for (struct sp_arena_cleanup *entry = arena->cleanups; entry; entry = entry->previous)
    entry->run(entry->object);
  struct sp_arena_chunk *chunk = arena->chunks;
  *arena = (sp_arena){0};
  while (chunk) {
    struct sp_arena_chunk *previous = chunk->previous;
    sp_block_free(chunk, chunk->size);
    chunk = previous;
  }
}

bool sp_arena_reserve(sp_arena *arena, void *items, int count, int *capacity, size_t item_size) {
  if (count < *capacity) return true;
  if (count > INT_MAX / 2) return false;
  int larger = count ? 2 * count : 4;
  void *old, *grown = take(arena, (size_t)larger, item_size);
  if (!grown) return false;
  memcpy(&old, items, sizeof old);
  if (count) memcpy(grown, old, (size_t)count * item_size);
  memcpy(items, &grown, sizeof grown);
  *capacity = larger;
  return true;
}
