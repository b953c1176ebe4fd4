#include "base/memory.h"

#include <malloc.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/allowance.h"
#include "base/buffer.h"
#include "base/c_locale.h"

// A small request may pass the limit by this fraction of it. So when one run has taken everything,
// the others go on, and its error can be told.
enum { SMALL_BYTES = 4 << 10, SMALL_EXCESS = 32 };
// Any machine has this much, which spares a small model the search for the cgroup.
enum { SURELY_THERE = 8 << 20 };
// The part of the machine that is left for what is not counted: code, stacks and libraries.
enum { UNCOUNTED_SHARE = 16 };
enum { LEAST_TRIMMED_SHARE = 16 };

static atomic_size_t chosen_limit, machine_limit;

static struct {
  alignas(SP_CACHE_LINE) atomic_size_t held;
  atomic_size_t refunded; // Since the heap was trimmed, so it holds no more than this unused.
} count;

static _Thread_local struct {
  size_t bytes, held, limit;
  bool is_chosen;
} refusal;

void sp_set_memory_limit(size_t bytes) { chosen_limit = bytes; }

size_t sp_memory_in_use(void) {
  size_t kept = sp_buffer_kept_bytes(), held = count.held;
  return held > kept ? held - kept : 0;
}

static size_t default_limit(void) {
  if (!machine_limit) {
    size_t usable = sp_usable_memory();
    machine_limit = usable - usable / UNCOUNTED_SHARE;
  }
  return machine_limit;
}

static bool take(size_t bytes, size_t limit) {
  size_t held = atomic_load_explicit(&count.held, memory_order_relaxed);
  do {
    if (bytes > limit || held > limit - bytes) return false;
  } while (!atomic_compare_exchange_weak(&count.held, &held, held + bytes));
  return true;
}

// malloc keeps the pages of freed blocks, where a large request cannot use them.
static void trim_heap_near(size_t limit) {
#ifdef __GLIBC__
  size_t unused = count.refunded;
  if (unused < limit / LEAST_TRIMMED_SHARE || count.held + unused <= limit) return;
  count.refunded = 0;
  malloc_trim(0);
#else
  (void)limit;
#endif
}

bool sp_memory_charge(size_t bytes) {
  size_t chosen = atomic_load_explicit(&chosen_limit, memory_order_relaxed);
  if (!chosen && take(bytes, SURELY_THERE)) return true;
  size_t limit = chosen ? chosen : default_limit();
  if (limit > PTRDIFF_MAX) limit = PTRDIFF_MAX;
  if (!take(bytes, limit)) {
    sp_buffer_trim();
    if (!take(bytes, bytes <= SMALL_BYTES ? limit + limit / SMALL_EXCESS : limit)) {
      refusal = (__typeof__(refusal)){bytes, count.held, limit, chosen != 0};
      return false;
    }
  }
  if (bytes > SMALL_BYTES) trim_heap_near(limit);
  return true;
}

void sp_memory_refund(size_t bytes) {
  atomic_fetch_sub_explicit(&count.held, bytes, memory_order_relaxed);
  atomic_fetch_add_explicit(&count.refunded, bytes, memory_order_relaxed);
}

bool sp_memory_could_hold(size_t bytes) {
  size_t chosen = atomic_load_explicit(&chosen_limit, memory_order_relaxed);
  size_t limit = chosen ? chosen : bytes <= SURELY_THERE ? SURELY_THERE : default_limit();
  if (bytes > limit) refusal = (__typeof__(refusal)){bytes, count.held, limit, chosen != 0};
  return bytes <= limit;
}

// ---- Counted malloc ----

// What malloc gave, which is the only size known when it is freed, and its header.
static size_t footprint(void *memory) {
  return memory ? malloc_usable_size(memory) + sizeof(size_t) : 0;
}

void *sp_memory_resize(void *memory, size_t size) {
  size_t before = footprint(memory);
  size_t growth = size > before ? size - before : 0;
  if (!sp_memory_charge(growth)) return NULL;
  void *moved = memory ? realloc(memory, size ? size : 1) : malloc(size ? size : 1);
  size_t after = moved ? footprint(moved) : before;
  atomic_fetch_add_explicit(&count.held, after - before - growth, memory_order_relaxed);
  return moved;
}

void *sp_memory_alloc(size_t size) { return sp_memory_resize(NULL, size); }

void *sp_memory_zeroed(size_t size) {
  void *memory = sp_memory_alloc(size);
  return memory ? memset(memory, 0, size) : NULL;
}

void sp_memory_free(void *memory) {
  if (memory) sp_memory_refund(footprint(memory));
  free(memory);
}

// ---- Messages ----

typedef struct {
  char text[32];
} size_text;

// Finer than sp_size_text, so that a limit reads as it was typed and differs from what is in use.
static size_text text_of_size(size_t bytes) {
  static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = (double)bytes;
  int unit = 0;
  for (; amount >= 1024; unit++) amount /= 1024;
  size_text out;
  locale_t previous = uselocale(sp_c_locale());
  snprintf(out.text, sizeof out.text, "%.4g %s", amount, units[unit]);
  uselocale(previous);
  return out;
}

static sp_status *explain(const char *what) {
  size_t bytes = refusal.bytes;
  refusal.bytes = 0;
  if (!bytes) return sp_error(SP_RESOURCE_EXHAUSTED, "out of memory%s", what);
  return sp_error(SP_RESOURCE_EXHAUSTED,
                  "out of memory%s: %s more, with %s in use, would pass the limit of %s%s "
                  "--memory-limit (set_memory_limit in the APIs)",
                  what, text_of_size(bytes).text, text_of_size(refusal.held).text,
                  text_of_size(refusal.limit).text,
                  refusal.is_chosen ? "; raise it with"
                                    : ", which is what this machine has to spare; see");
}

sp_status *sp_memory_refusal(void) { return refusal.bytes ? explain("") : NULL; }

#undef sp_out_of_memory_for
sp_status *sp_out_of_memory_for(const char *format, ...) {
  enum { LEAD = sizeof " for " - 1 };
  char what[1024] = " for ";
  va_list args;
  va_start(args, format);
  vsnprintf(what + LEAD, sizeof what - LEAD, format, args);
  va_end(args);
  return explain(what);
}
