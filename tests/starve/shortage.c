#include "starve/shortage.h"

#include <errno.h>
#include <execinfo.h>
#include <stddef.h>
#include <sys/mman.h>

enum { SITE_BITS = 18, SITE_SLOTS = 1 << SITE_BITS };

// A hash set of return addresses, which the children fill for one another.
typedef struct {
  atomic_uintptr_t slots[SITE_SLOTS];
} site_set;

trial *this_trial;
bool is_watching;
static site_set *met_sites; // One for each shortage.
static _Thread_local bool is_first_thread, may_fail;

// Until a second thread makes a call, every run of the program makes the same calls.
static atomic_bool has_threads;
static atomic_int_least64_t repeatable_calls[SHORTAGES];

static void *share(size_t size) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? NULL : memory;
}

static void unwind(trace *out) {
  bool might_fail = may_fail;
  may_fail = false;
  out->depth = backtrace(out->frames, MOST_FRAMES);
  may_fail = might_fail;
}

bool prepare_trials(void) {
  trace first; // The first one loads the unwinder.
  unwind(&first);
  this_trial = share(sizeof *this_trial);
  met_sites = share(SHORTAGES * sizeof *met_sites);
  return this_trial && met_sites;
}

void start_watching(void) { is_watching = is_first_thread = may_fail = true; }

void watch_this_thread(void) { may_fail = true; }

static uint64_t mix(uint64_t value) { return value * 0x9e3779b97f4a7c15; }

static uint64_t hash_of(const trace *stack) {
  uint64_t hash = 0;
  for (int i = 0; i < stack->depth; i++)
    hash = mix(hash ^ hash >> 32 ^ (uintptr_t)stack->frames[i]);
  return hash | 1;
}

static bool add_site(site_set *set, uintptr_t site) {
  for (size_t i = mix(site) >> (64 - SITE_BITS);; i = (i + 1) % SITE_SLOTS) {
    uintptr_t found = set->slots[i];
    if (!found && atomic_compare_exchange_strong(&set->slots[i], &found, site)) return true;
    if (found == site) return false;
  }
}

// A failure tests each caller on its way up, so a stack is worth one if any of them is new.
static void survey(shortage what, int64_t earlier_calls, const trace *stack) {
  if (!is_first_thread) has_threads = true;
  if (!has_threads) repeatable_calls[what] = earlier_calls;
  bool is_new = false;
  for (int i = 0; i < stack->depth; i++)
    is_new |= add_site(&met_sites[what], (uintptr_t)stack->frames[i]);
  int slot = is_new ? this_trial->point_count++ : MOST_POINTS;
  if (slot < MOST_POINTS)
    this_trial->points[slot] = (point){(int)what, repeatable_calls[what], hash_of(stack)};
}

static bool is_to_fail(shortage what) {
  trial *t = this_trial;
  int64_t earlier_calls = t->calls[what]++;
  if (!t->surveys) {
    if ((int)what != t->failing.shortage || t->is_relieved) return false;
    if (t->failures) return t->persists && ++t->failures;
    if (earlier_calls < t->failing.skip && (is_first_thread || !t->failing.stack)) return false;
  }
  trace stack;
  unwind(&stack);
  if (t->surveys) survey(what, earlier_calls, &stack);
  if (t->surveys || (t->failing.stack && t->failing.stack != hash_of(&stack))) return false;
  if (!atomic_compare_exchange_strong(&t->failures, &(int_least64_t){0}, 1)) return t->persists;
  t->failure = stack;
  return true;
}

bool lacks(shortage what) {
  static const int errors[] = {
      [MEMORY] = ENOMEM, [THREADS] = EAGAIN, [DESCRIPTORS] = EMFILE, [SPACE] = ENOSPC,
      [DISK] = EIO,      [LOOKUPS] = EIO,    [PATIENCE] = EINTR};
  if (!may_fail) return false;
  int before = errno;
  bool fails = is_to_fail(what);
  errno = fails ? errors[what] : before;
  return fails;
}
