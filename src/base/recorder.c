#include "base/recorder.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/recording.h"

enum { MOST_ENTRIES = 1 << 18, MOST_SLICES = 1 << 26 };

_Thread_local sp_span *sp_open_span;

// ---- Starting and stopping ----

void sp_recorder_init(sp_recorder *recorder) {
  *recorder = (sp_recorder){.mutex = PTHREAD_MUTEX_INITIALIZER};
}

void sp_recorder_destroy(sp_recorder *recorder) {
  sp_profile_free((sp_profile *)recorder->recording);
  pthread_mutex_destroy(&recorder->mutex);
}

void sp_profile_free(sp_profile *profile) {
  sp_recording *recording = (sp_recording *)profile;
  if (!recording) return;
  sp_arena_free(&recording->arena);
  sp_memory_free(recording->timeline);
  free(recording);
}

static sp_recording *create_recording(size_t most_slices) {
  sp_recording *r = calloc(1, sizeof *r);
  if (!r) return NULL;
  r->most_slices = most_slices;
  r->timeline = most_slices ? sp_memory_alloc(most_slices * sizeof *r->timeline) : NULL;
  bool ok = r->timeline || !most_slices;
  for (int work = 0; ok && work < SP_WORK_KINDS; work++) {
    r->unlisted[work] = (sp_profile_entry){work, .action = "unlisted", .scope = "", .shapes = ""};
    ok = SP_PUSH(&r->arena, &r->entries, &r->unlisted[work]);
  }
  if (ok) return r;
  sp_profile_free(&r->profile);
  return NULL;
}

sp_status *sp_recorder_start(sp_recorder *recorder, size_t most_slices) {
  if (most_slices > MOST_SLICES)
    return sp_error(SP_INVALID_ARGUMENT, "a timeline holds at most %d slices, not %zu", MOST_SLICES,
                    most_slices);
  sp_recording *fresh = create_recording(most_slices);
  if (!fresh) return sp_out_of_memory();
  pthread_mutex_lock(&recorder->mutex);
  bool was_on = atomic_exchange(&recorder->is_on, true);
  fresh->start = sp_now();
  if (!was_on) recorder->recording = fresh;
  pthread_mutex_unlock(&recorder->mutex);
  if (!was_on) return NULL;
  sp_profile_free(&fresh->profile);
  return sp_error(SP_FAILED_PRECONDITION, "the session is already being profiled; stop that first");
}

sp_status *sp_recorder_stop(sp_recorder *recorder, sp_profile **out) {
  pthread_mutex_lock(&recorder->mutex);
  sp_recording *r = recorder->recording;
  recorder->recording = NULL;
  atomic_store(&recorder->is_on, false);
  pthread_mutex_unlock(&recorder->mutex);
  if (!r) return sp_error(SP_FAILED_PRECONDITION, "the session is not being profiled");
  r->profile.entries = r->entries.items;
  for (int i = 0; i < r->entries.count; i++)
    if (r->entries.items[i]->calls)
      r->entries.items[r->profile.entry_count++] = r->entries.items[i];
  *out = &r->profile;
  return NULL;
}

// ---- Spans ----

static sp_profile_entry *entry_for(sp_recording *r, sp_work work, const sp_span_label *label) {
  const uint64_t key[] = {work, label->key[0], label->key[1]};
  sp_profile_entry *entry = sp_map_get(&r->entries_by_key, key, sizeof key);
  if (entry) return entry;
  if (r->entries.count >= SP_WORK_KINDS + MOST_ENTRIES) return &r->unlisted[work];
  void *lasting_key = sp_arena_copy(&r->arena, key, 1, sizeof key);
  entry = sp_arena_copy(&r->arena, &(sp_profile_entry){work, .shapes = ""}, 1, sizeof *entry);
  bool ok = lasting_key && entry && label->describe(label->subject, &r->arena, entry) &&
            SP_PUSH(&r->arena, &r->entries, entry) &&
            sp_map_put(&r->entries_by_key, &r->arena, lasting_key, sizeof key, entry);
  return ok ? entry : &r->unlisted[work];
}

static void add_to_entry(sp_profile_entry *entry, const sp_span *span, int64_t nanoseconds) {
  if (span->work != SP_WORK_STEP && span->work != SP_WORK_AWAITING_INPUT)
    nanoseconds -= span->nested_nanoseconds;
  entry->fastest_nanoseconds =
      entry->calls++ ? sp_min_i64(entry->fastest_nanoseconds, nanoseconds) : nanoseconds;
  entry->nanoseconds += nanoseconds;
  entry->flops += span->flops;
  entry->bytes += span->bytes;
}

static int this_thread(void) {
  static _Thread_local int id;
  if (!id) id = gettid();
  return id;
}

// Once a span has been dropped, so are all later ones, which leaves the timeline without gaps.
static void add_to_timeline(sp_recording *r, const sp_profile_entry *entry, const sp_span *span,
                            int64_t nanoseconds) {
  size_t slices = span->cores ? (size_t)__builtin_popcountll(span->cores) : 1;
  if (r->profile.dropped_slice_count || r->profile.slice_count + slices > r->most_slices) {
    r->profile.dropped_slice_count += slices;
    return;
  }
  r->profile.slice_count += slices;
  r->timeline[r->timeline_count++] =
      (sp_timed_span){entry, span->start - r->start, nanoseconds, span->cores, this_thread()};
}

// Several nodes often wait for input at once, and the step is held up only once.
static int64_t begin_waiting(sp_recorder *recorder) {
  pthread_mutex_lock(&recorder->mutex);
  int64_t now = sp_now();
  sp_recording *r = recorder->recording;
  if (r && !r->waiting_nodes++) r->waiting_since = now;
  pthread_mutex_unlock(&recorder->mutex);
  return now;
}

void sp_span_begin(sp_span *span, sp_recorder *recorder, sp_work work) {
  span->recorder = NULL;
  if (!recorder || !sp_is_recording(recorder)) return;
  *span = (sp_span){recorder, work, sp_open_span};
  sp_open_span = span;
  span->start = work == SP_WORK_AWAITING_INPUT ? begin_waiting(recorder) : sp_now();
}

static void end_at(sp_span *span, int64_t end, const sp_span_label *label) {
  pthread_mutex_lock(&span->recorder->mutex);
  sp_recording *r = span->recorder->recording;
  if (r && span->start >= r->start) {
    sp_profile_entry *entry = entry_for(r, span->work, label);
    add_to_entry(entry, span, end - span->start);
    if (span->work == SP_WORK_AWAITING_INPUT && !--r->waiting_nodes)
      r->profile.input_nanoseconds += end - r->waiting_since;
    if (r->most_slices) add_to_timeline(r, entry, span, end - span->start);
  }
  pthread_mutex_unlock(&span->recorder->mutex);
  sp_open_span = span->outer;
  // The clock is read again so that the time spent here is not charged to the outer span.
  if (span->outer) span->outer->nested_nanoseconds += sp_now() - span->start;
}

void sp_span_end(sp_span *span, const sp_span_label *label) {
  if (span->recorder) end_at(span, sp_now(), label);
}

// ---- Spans that are known by name ----

enum { ACTION, SCOPE, NODE, OP, NAME_COUNT };

static bool describe_by_names(const void *subject, sp_arena *arena, sp_profile_entry *entry) {
  const char *const *names = subject;
  const char **copies = SP_NEW(arena, const char *, NAME_COUNT);
  if (!copies) return false;
  for (int i = 0; i < NAME_COUNT && names[i]; i++) {
    copies[i] = sp_arena_string(arena, names[i], strlen(names[i]));
    if (!copies[i]) return false;
  }
  entry->action = copies[ACTION];
  entry->scope = copies[SCOPE];
  entry->node_count = names[NODE] != NULL;
  entry->nodes = &copies[NODE];
  entry->ops = &copies[OP];
  return true;
}

// FNV-1a, of the text and its terminator.
static uint64_t hash_text(uint64_t hash, const char *text) {
  do hash = (hash ^ (uint8_t)*text) * 0x100000001b3;
  while (*text++);
  return hash;
}

// Addresses would not do as keys: a step can be freed, and another made in its place.
void sp_span_end_as(sp_span *span, const char *action, const char *scope, const char *node,
                    const char *op) {
  if (!span->recorder) return;
  int64_t end = sp_now();
  if (!node) span->flops = span->bytes = 0; // What was charged to it is only a part of its work.
  const char *names[NAME_COUNT] = {action, scope, node, op};
  sp_span_label label = {{0xcbf29ce484222325}, describe_by_names, names};
  for (int i = 0; i < NAME_COUNT && names[i]; i++) label.key[0] = hash_text(label.key[0], names[i]);
  end_at(span, end, &label);
}
