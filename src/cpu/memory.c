// Offsets in the arena: best fit, walking the steps in order.
#include <string.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "cpu/executable.h"

typedef struct {
  int64_t start, end;
} gap;

// The gaps are sorted, and none touches another. The space from `end` on is free too.
typedef struct {
  gap *gaps;
  int gap_count;
  int64_t end;
} allocator;

static int64_t padded_size(const sp_buffer *buffer) {
  return sp_round_up((int64_t)buffer->bytes, SP_CACHE_LINE);
}

static void remove_gap(allocator *a, int index) {
  memmove(&a->gaps[index], &a->gaps[index + 1], (size_t)(--a->gap_count - index) * sizeof(gap));
}

static int64_t take(allocator *a, int64_t size) {
  int best = -1;
  for (int i = 0; i < a->gap_count; i++) {
    int64_t room = a->gaps[i].end - a->gaps[i].start;
    if (room >= size && (best < 0 || room < a->gaps[best].end - a->gaps[best].start)) best = i;
    if (room == size) break;
  }
  if (best < 0) {
    bool ends_in_gap = a->gap_count && a->gaps[a->gap_count - 1].end == a->end;
    int64_t start = ends_in_gap ? a->gaps[--a->gap_count].start : a->end;
    a->end = sp_saturating_add(start, size);
    return start;
  }
  int64_t start = a->gaps[best].start;
  a->gaps[best].start += size;
  if (a->gaps[best].start == a->gaps[best].end) remove_gap(a, best);
  return start;
}

static void give_back(allocator *a, gap freed) {
  int at = a->gap_count;
  while (at && a->gaps[at - 1].start > freed.start) at--;
  if (at < a->gap_count && a->gaps[at].start == freed.end) {
    freed.end = a->gaps[at].end;
    remove_gap(a, at);
  }
  if (at && a->gaps[at - 1].end == freed.start) {
    a->gaps[at - 1].end = freed.end;
    return;
  }
  memmove(&a->gaps[at + 1], &a->gaps[at], (size_t)(a->gap_count++ - at) * sizeof(gap));
  a->gaps[at] = freed;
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
  allocator a = {SP_NEW(scratch, gap, count + 1)};
  buffers_by_step born = {SP_NEW(scratch, int, steps), SP_NEW(scratch, int, count)};
  buffers_by_step dying = {SP_NEW(scratch, int, steps), SP_NEW(scratch, int, count)};
  if (!a.gaps || !born.first || !born.next || !dying.first || !dying.next)
    return sp_out_of_memory();
  for (int i = count - 1; i >= 0; i--) {
    if (!needs_space(buffers[i])) continue;
    enlist(&born, buffers[i]->first_step, i);
    enlist(&dying, buffers[i]->last_step, i);
  }
  for (int step = 0; step < steps; step++) {
    for (int i = born.first[step]; i; i = born.next[i - 1])
      buffers[i - 1]->offset = (size_t)take(&a, padded_size(buffers[i - 1]));
    if (a.end == INT64_MAX)
      return sp_error(SP_RESOURCE_EXHAUSTED, "the program needs more memory than can be addressed");
    for (int i = dying.first[step]; i; i = dying.next[i - 1]) {
      int64_t start = (int64_t)buffers[i - 1]->offset;
      give_back(&a, (gap){start, start + padded_size(buffers[i - 1])});
    }
  }
  executable->arena_bytes = (size_t)a.end;
  return NULL;
}

sp_status *sp_plan_memory(sp_executable *executable) {
  sp_arena scratch = {0};
  sp_status *status = plan(executable, &scratch);
  sp_arena_free(&scratch);
  return status;
}
