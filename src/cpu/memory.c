// Offsets in the arena: a near-best fit in constant time, walking the steps in order.
#include "base/buffer.h"
#include "base/numbers.h"
#include "base/size_class.h"
#include "cpu/executable.h"

enum { CLASS_BITS = 3, CLASS_COUNT = 64 << CLASS_BITS, GAPS_COMPARED = 8 };

// The arena is a chain of stretches, each a buffer or a gap. No gap touches another.
typedef struct stretch {
  int64_t start, size;
  struct stretch *before, *after;
  struct stretch *next_gap, **gap_link; // In its class's list. The link is NULL for a buffer.
} stretch;

typedef struct {
  stretch *spare; // Enough for one more with each buffer.
  stretch *last;
  stretch *gaps[CLASS_COUNT]; // The latest to be freed, and so the warmest, comes first.
  int class_limit;
} allocator;

static int64_t padded_size(const sp_buffer *buffer) {
  return sp_round_up((int64_t)buffer->bytes, SP_CACHE_LINE);
}

static int class_of(int64_t size) { return sp_classify_size((size_t)size, CLASS_BITS).index; }

static void list_gap(allocator *a, stretch *gap) {
  int class = class_of(gap->size);
  if (class >= a->class_limit) a->class_limit = class + 1;
  gap->gap_link = &a->gaps[class];
  gap->next_gap = a->gaps[class];
  if (gap->next_gap) gap->next_gap->gap_link = &gap->next_gap;
  a->gaps[class] = gap;
}

static void unlist_gap(stretch *gap) {
  *gap->gap_link = gap->next_gap;
  if (gap->next_gap) gap->next_gap->gap_link = gap->gap_link;
  gap->gap_link = NULL;
}

static stretch *find_gap(const allocator *a, int64_t size) {
  stretch *best = NULL;
  for (int class = class_of(size); class < a->class_limit && !best; class ++) {
    stretch *gap = a->gaps[class];
    for (int i = 0; gap && i < GAPS_COMPARED; i++, gap = gap->next_gap)
      if (gap->size >= size && (!best || gap->size < best->size)) best = gap;
  }
  return best;
}

static int64_t end_of(const stretch *s) { return s ? sp_saturating_add(s->start, s->size) : 0; }

// `before` is NULL for the very first.
static stretch *insert_after(allocator *a, stretch *before, int64_t size) {
  stretch *added = a->spare++;
  *added = (stretch){end_of(before), size, before, before ? before->after : NULL};
  if (before) before->after = added;
  *(added->after ? &added->after->before : &a->last) = added;
  return added;
}

static stretch *take(allocator *a, int64_t size) {
  stretch *gap = find_gap(a, size);
  if (!gap && a->last && a->last->gap_link) gap = a->last; // It can grow.
  if (!gap) return insert_after(a, a->last, size);
  unlist_gap(gap);
  int64_t left_over = gap->size - size;
  gap->size = size;
  if (left_over > 0) list_gap(a, insert_after(a, gap, left_over));
  return gap;
}

static void absorb_next(allocator *a, stretch *s) {
  s->size += s->after->size;
  s->after = s->after->after;
  *(s->after ? &s->after->before : &a->last) = s;
}

static void give_back(allocator *a, stretch *freed) {
  if (freed->after && freed->after->gap_link) {
    unlist_gap(freed->after);
    absorb_next(a, freed);
  }
  if (freed->before && freed->before->gap_link) {
    freed = freed->before;
    unlist_gap(freed);
    absorb_next(a, freed);
  }
  list_gap(a, freed);
}

static bool needs_space(const sp_buffer *buffer) {
  return buffer->first_step >= 0 && buffer->bytes &&
         (buffer->storage == SP_IN_ARENA || (buffer->storage == SP_IN_ARGUMENT && buffer->varying));
}

// Lists of buffers by step, linked by index plus one.
typedef struct {
  int *first, *next;
} buffers_by_step;

static void enlist(const buffers_by_step *lists, int step, int buffer) {
  lists->next[buffer] = lists->first[step];
  lists->first[step] = buffer + 1;
}

static sp_status *plan(sp_executable *executable, sp_arena *scratch) {
  int count = executable->buffers.count, steps = executable->steps.count;
  sp_buffer *const *buffers = executable->buffers.items;
  allocator a = {SP_NEW(scratch, stretch, count)};
  stretch **places = SP_NEW(scratch, stretch *, count);
  buffers_by_step born = {SP_NEW(scratch, int, steps), SP_NEW(scratch, int, count)};
  buffers_by_step dying = {SP_NEW(scratch, int, steps), SP_NEW(scratch, int, count)};
  if (!a.spare || !places || !born.first || !born.next || !dying.first || !dying.next)
    return sp_out_of_memory();
  for (int i = count - 1; i >= 0; i--) {
    if (!needs_space(buffers[i])) continue;
    enlist(&born, buffers[i]->first_step, i);
    enlist(&dying, buffers[i]->last_step, i);
  }
  for (int step = 0; step < steps; step++) {
    for (int i = born.first[step]; i; i = born.next[i - 1]) {
      places[i - 1] = take(&a, padded_size(buffers[i - 1]));
      buffers[i - 1]->offset = (size_t)places[i - 1]->start;
    }
    if (end_of(a.last) == INT64_MAX)
      return sp_error(SP_RESOURCE_EXHAUSTED, "the program needs more memory than can be addressed");
    for (int i = dying.first[step]; i; i = dying.next[i - 1]) give_back(&a, places[i - 1]);
  }
  executable->arena_bytes = (size_t)end_of(a.last);
  return NULL;
}

sp_status *sp_plan_memory(sp_executable *executable) {
  for (int i = 0; i < executable->buffers.count; i++) {
    sp_buffer *buffer = executable->buffers.items[i];
    bool is_bound = buffer->storage == SP_IN_RESULT ||
                    (buffer->storage == SP_IN_ARGUMENT && buffer->first_step >= 0);
    if (is_bound && !SP_PUSH(&executable->arena, &executable->bound, buffer))
      return sp_out_of_memory();
  }
  sp_arena scratch = {0};
  sp_status *status = plan(executable, &scratch);
  sp_arena_free(&scratch);
  return status;
}
