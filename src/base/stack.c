#include "base/stack.h"

#include <pthread.h>

// Asking for the main thread's stack reads a file, so it waits until calls have gone this deep.
enum { SHALLOW_BYTES = 32 << 10, MOST_RESERVED_BYTES = 1 << 20 };

static _Thread_local uintptr_t highest, bottom;
static _Thread_local size_t reserved;

static void find_bottom(void) {
  pthread_attr_t attributes;
  void *address = NULL;
  size_t size = 0;
  if (pthread_getattr_np(pthread_self(), &attributes)) return;
  pthread_attr_getstack(&attributes, &address, &size);
  pthread_attr_destroy(&attributes);
  bottom = (uintptr_t)address;
  reserved = size / 4 < MOST_RESERVED_BYTES ? size / 4 : MOST_RESERVED_BYTES;
}

sp_status *sp_check_stack(void) {
  uintptr_t here = (uintptr_t)__builtin_frame_address(0);
  if (here > highest) highest = here;
  if (!bottom && highest - here > SHALLOW_BYTES) find_bottom();
  if (here - bottom >= reserved) return NULL; // Also on a stack that is not the thread's own.
  return sp_error(SP_RESOURCE_EXHAUSTED,
                  "functions, datasets and iterators nest too deep for the thread's stack");
}
