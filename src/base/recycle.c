#include "base/recycle.h"

#include <pthread.h>
#include <stdbool.h>

#include "base/memory.h"
#include "base/poison.h"
#include "base/size_class.h"

enum { CLASS_BITS = 2, SMALLEST = 64, LARGEST_SHIFT = 16, MOST_KEPT_BYTES = 1 << 20 };
enum { CLASS_COUNT = LARGEST_SHIFT << CLASS_BITS };

typedef struct block {
  struct block *next;
} block;

typedef struct {
  ptrdiff_t room; // In bytes. There is none until the thread is sure to empty it as it ends.
  block *kept[CLASS_COUNT];
  // Taken, less returned. A thread keeps no more, or other threads' blocks would pile up here.
  size_t owed[CLASS_COUNT];
} shelf;

static _Thread_local shelf own_shelf;

// AddressSanitizer finds more mistakes in memory that is never reused.
static bool is_kept(size_t size) { return !SP_POISONS && size <= 1 << LARGEST_SHIFT; }

static sp_size_class classify(size_t size) {
  return sp_classify_size(size < SMALLEST ? SMALLEST : size, CLASS_BITS);
}

static void empty(void *thread_shelf) {
  shelf *s = thread_shelf;
  for (int i = 0; i < CLASS_COUNT; i++) {
    while (s->kept[i]) {
      block *gone = s->kept[i];
      s->kept[i] = gone->next;
      sp_memory_free(gone);
    }
  }
  s->room = 0;
}

static pthread_key_t exit_key;
static bool has_exit_key;

static void create_exit_key(void) { has_exit_key = !pthread_key_create(&exit_key, empty); }

// A full shelf starts afresh, so that the sizes of an earlier phase cannot crowd out the present.
static __attribute__((noinline, cold)) bool make_room(shelf *s) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  empty(s);
  pthread_once(&once, create_exit_key);
  if (has_exit_key && !pthread_setspecific(exit_key, s)) s->room = MOST_KEPT_BYTES;
  return s->room > 0;
}

void *sp_block_alloc(size_t size) {
  if (!is_kept(size)) return sp_memory_alloc(size);
  sp_size_class class = classify(size);
  shelf *s = &own_shelf;
  s->owed[class.index]++;
  block *found = s->kept[class.index];
  if (!found) return sp_memory_alloc(class.capacity);
  s->kept[class.index] = found->next;
  s->room += (ptrdiff_t) class.capacity;
  return found;
}

void sp_block_free(void *memory, size_t size) {
  shelf *s = &own_shelf;
  if (!memory || !is_kept(size) || !s->owed[classify(size).index] ||
      (s->room <= 0 && !make_room(s))) {
    sp_memory_free(memory);
    return;
  }
  sp_size_class class = classify(size);
  s->owed[class.index]--;
  block *freed = memory;
  freed->next = s->kept[class.index];
  s->kept[class.index] = freed;
  s->room -= (ptrdiff_t) class.capacity;
}
