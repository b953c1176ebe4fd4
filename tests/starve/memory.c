// Allocations and threads that fail on request, and the count of those that are held.
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/recycle.h"
#include "base/text.h"
#include "starve/shortage.h"

// ---- The heap ----

// These replace the C library's, so they also serve the other libraries, and the C library itself.
// A sanitizer calls them before it is ready to check anything.
#define REPLACES __attribute__((visibility("default"), no_sanitize("address", "undefined")))

#ifdef UNDER_ADDRESS_SANITIZER
#define NEXT(name) __interceptor_##name
#else
#define NEXT(name) __libc_##name
#endif
__typeof__(malloc) NEXT(malloc);
__typeof__(calloc) NEXT(calloc);
__typeof__(realloc) NEXT(realloc);
__typeof__(memalign) NEXT(memalign);
__typeof__(free) NEXT(free);

#define ALLOCATE(call) (!is_watching ? (call) : lacks(MEMORY) ? NULL : counted(call))

#ifdef UNDER_ADDRESS_SANITIZER
// Its strdup and the like bypass malloc, but its hooks see every block.
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));

static void on_malloc(const volatile void *block, size_t size) {
  (void)block, (void)size;
  if (is_watching) this_trial->held.blocks++;
}

static void on_free(const volatile void *block) {
  if (is_watching && block) this_trial->held.blocks--;
}

__attribute__((constructor)) static void install_hooks(void) {
  __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}

static void count_blocks(int change) { (void)change; }
#else
static void count_blocks(int change) { this_trial->held.blocks += change; }
#endif

static void *counted(void *block) {
  count_blocks(block != NULL);
  return block;
}

REPLACES void *malloc(size_t size) { return ALLOCATE(NEXT(malloc)(size)); }
REPLACES void *calloc(size_t count, size_t size) { return ALLOCATE(NEXT(calloc)(count, size)); }

REPLACES void *memalign(size_t alignment, size_t size) {
  return ALLOCATE(NEXT(memalign)(alignment, size));
}

REPLACES void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

REPLACES int posix_memalign(void **out, size_t alignment, size_t size) {
  void *block = memalign(alignment, size);
  if (block) *out = block;
  return block ? 0 : ENOMEM;
}

REPLACES void free(void *block) {
  if (is_watching && block) count_blocks(-1);
  NEXT(free)(block);
}

REPLACES void *realloc(void *block, size_t size) {
  if (!block) return malloc(size);
  if (is_watching && !size) count_blocks(-1);
  return is_watching && size && lacks(MEMORY) ? NULL : NEXT(realloc)(block, size);
}

// ---- softpod's allocators ----

// Most of their calls never reach the heap, but any one of them might.

WRAP(void *, sp_block_alloc, size_t size) {
  return lacks(MEMORY) ? NULL : REAL(sp_block_alloc)(size);
}

WRAP(void *, sp_buffer_alloc, size_t size) {
  return lacks(MEMORY) ? NULL : REAL(sp_buffer_alloc)(size);
}

WRAP(void *, sp_arena_alloc, sp_arena *arena, size_t count, size_t size) {
  return lacks(MEMORY) ? NULL : REAL(sp_arena_alloc)(arena, count, size);
}

WRAP(void *, sp_arena_copy, sp_arena *arena, const void *items, size_t count, size_t size) {
  return lacks(MEMORY) ? NULL : REAL(sp_arena_copy)(arena, items, count, size);
}

WRAP(char *, sp_arena_string, sp_arena *arena, const char *bytes, size_t size) {
  return lacks(MEMORY) ? NULL : REAL(sp_arena_string)(arena, bytes, size);
}

WRAP(bool, sp_arena_reserve, sp_arena *arena, void *items, int count, int *capacity, size_t size) {
  return !lacks(MEMORY) && REAL(sp_arena_reserve)(arena, items, count, capacity, size);
}

WRAP(bool, sp_arena_defer, sp_arena *arena, void (*cleanup)(void *), void *object) {
  if (!lacks(MEMORY)) return REAL(sp_arena_defer)(arena, cleanup, object);
  cleanup(object);
  return false;
}

WRAP(char *, sp_arena_format, sp_arena *arena, const char *format, ...) {
  char *string;
  va_list args;
  va_start(args, format);
  int size = lacks(MEMORY) ? -1 : vasprintf(&string, format, args);
  va_end(args);
  if (size < 0) return NULL;
  char *copy = REAL(sp_arena_string)(arena, string, (size_t)size);
  free(string);
  return copy;
}

WRAP(void, sp_text_append, sp_text *text, const char *bytes, size_t size) {
  if (lacks(MEMORY)) text->failed = true;
  else REAL(sp_text_append)(text, bytes, size);
}

WRAP(void, sp_text_format, sp_text *text, const char *format, ...) {
  char *string;
  va_list args;
  va_start(args, format);
  int size = lacks(MEMORY) ? -1 : vasprintf(&string, format, args);
  va_end(args);
  if (size < 0) {
    text->failed = true;
    return;
  }
  REAL(sp_text_append)(text, string, (size_t)size);
  free(string);
}

// ---- Mappings and threads ----

WRAP(void *, mmap, void *address, size_t size, int access, int flags, int file, off_t offset) {
  void *memory =
      lacks(MEMORY) ? MAP_FAILED : REAL(mmap)(address, size, access, flags, file, offset);
  if (is_watching && memory != MAP_FAILED) this_trial->held.mapped_bytes += (int64_t)size;
  return memory;
}

WRAP(int, munmap, void *address, size_t size) {
  if (is_watching) this_trial->held.mapped_bytes -= (int64_t)size;
  return REAL(munmap)(address, size);
}

typedef struct {
  void *(*run)(void *);
  void *argument;
} task;

static void *begin_thread(void *given) {
  task own = *(task *)given;
  free(given);
  watch_this_thread();
  return own.run(own.argument);
}

WRAP(int, pthread_create, pthread_t *out, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument) {
  task *given = lacks(THREADS) ? NULL : malloc(sizeof *given);
  if (!given) return EAGAIN;
  *given = (task){run, argument};
  int error = REAL(pthread_create)(out, attributes, begin_thread, given);
  if (error) free(given);
  return error;
}
