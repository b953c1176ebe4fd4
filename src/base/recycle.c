#include "base/recycle.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/poison.h"
#include "base/size_class.h"

enum { CLASS_BITS = 2, SMALLEST = 64, LARGEST_SHIFT = 16, MOST_KEPT_BYTES = 1 << 20 };
enum { CLASS_COUNT = LARGEST_SHIFT << CLASS_BITS };

typedef struct block {
  struct block *next;
} block;

typedef struct {
  size_t bytes;
  bool empties_at_exit;
  block *kept[CLASS_COUNT];
} shelf;

static _Thread_local shelf own_shelf;

// AddressSanitizer finds more mistakes in memory that is never reused.
static bool is_kept(size_t size) { return !SP_POISONS && size <= 1 << LARGEST_SHIFT; }

static sp_size_class classify(size_t size) {
  return sp_classify_size(size < SMALLEST ? SMALLEST : size, CLASS_BITS);
}

static void empty(shelf *s) {
  for (int i = 0; i < CLASS_COUNT; i++) {
    while (s->kept[i]) {
      block *gone = s->kept[i];
      s->kept[i] = gone->next;
      free(gone);
    }
  }
  s->bytes = 0;
}

static pthread_key_t exit_key;
static bool has_exit_key;

static void empty_at_exit(void *s) {
  empty(s);
  ((shelf *)s)->empties_at_exit = false;
}

static void create_exit_key(void) { has_exit_key = !pthread_key_create(&exit_key, empty_at_exit); }

// A full shelf starts afresh, so that the sizes of an earlier phase cannot crowd out the present.
static bool make_room(shelf *s) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  empty(s);
  pthread_once(&once, create_exit_key);
  return s->empties_at_exit = has_exit_key && !pthread_setspecific(exit_key, s);
}

void *sp_block_alloc(size_t size) {
  if (!is_kept(size)) return malloc(size);
  sp_size_class class = classify(size);
  shelf *s = &own_shelf;
  block *found = s->kept[class.index];
  if (!found) return malloc(class.capacity);
  s->kept[class.index] = found->next;
  s->bytes -= class.capacity;
  return found;
}

void sp_block_free(void *memory, size_t size) {
  shelf *s = &own_shelf;
  bool has_room = s->empties_at_exit && s->bytes < MOST_KEPT_BYTES;
  if (!memory || !is_kept(size) || !(has_room || make_room(s))) {
    free(memory);
    return;
  }
  sp_size_class class = classify(size);
  block *freed = memory;
  freed->next = s->kept[class.index];
  s->kept[class.index] = freed;
  s->bytes += class.capacity;
}
