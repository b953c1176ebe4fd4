// Windows: for each component, a small dataset of some consecutive elements.
#include "base/numbers.h"
#include "data/dataset.h"
#include "data/tables.h"

// ---- One component of one window ----

typedef struct {
  sp_dataset base;
  sp_tensor **items;
} list_dataset;

typedef struct {
  sp_cursor base;
  int64_t next;
} list_cursor;

static sp_status *next_listed(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  (void)context;
  list_cursor *at = (list_cursor *)cursor;
  if (at->next < cursor->dataset->cardinality)
    element[0] = sp_tensor_retain(((list_dataset *)cursor->dataset)->items[at->next++]);
  return NULL;
}

static const sp_dataset_kind list_kind = {sizeof(list_dataset), sizeof(list_cursor),
                                          .next = next_listed};

// ---- The dataset of windows ----

typedef struct {
  sp_dataset base;
  int64_t span, shift, stride; // A full window reaches over `span` elements.
  bool drop_remainder;
} window_dataset;

typedef struct {
  sp_cursor base;
  sp_elements buffer;
  int64_t to_skip;
} window_cursor;

static sp_status *make_window(const window_dataset *windows, const sp_elements *buffer,
                              int component, sp_tensor **out) {
  list_dataset *list;
  SP_TRY(sp_dataset_create(&list_kind, &list));
  SP_TRY(sp_tensor_of_object(SP_VARIANT, &list->base.object, out));
  const sp_structure *all = &windows->base.input->structure;
  sp_arena *arena = &list->base.arena;
  SP_TRY(sp_structure_copy(arena,
                           &(sp_structure){1, &all->types[component], &all->shapes[component]},
                           &list->base.structure));
  int64_t count = list->base.cardinality = sp_ceil_div(buffer->count, windows->stride);
  list->items = SP_NEW(arena, sp_tensor *, count);
  if (!list->items) return sp_out_of_memory();
  for (int64_t i = 0; i < count; i++) {
    list->items[i] = sp_element_at(buffer, i * windows->stride)[component];
    SP_TRY(sp_nest_around(list->items[i], &list->base.object.depth));
    if (!sp_arena_hold_tensor(arena, sp_tensor_retain(list->items[i]))) return sp_out_of_memory();
  }
  return NULL;
}

static void skip(window_cursor *at) {
  sp_elements *buffer = &at->buffer;
  int64_t dropped = sp_min_i64(at->to_skip, buffer->count);
  for (int64_t i = 0; dropped && i < buffer->count; i++) {
    if (i < dropped) sp_tensor_release_all(sp_element_at(buffer, i), buffer->width);
    else
      sp_element_move(sp_element_at(buffer, i - dropped), sp_element_at(buffer, i), buffer->width);
  }
  buffer->count -= dropped;
  at->to_skip -= dropped;
}

static sp_status *next_window(sp_cursor *cursor, const sp_context *context, sp_tensor **element) {
  const window_dataset *windows = (window_dataset *)cursor->dataset;
  window_cursor *at = (window_cursor *)cursor;
  at->buffer.width = sp_cursor_width(cursor);
  for (skip(at); at->buffer.count < windows->span && !cursor->input->ended; skip(at))
    SP_TRY(sp_cursor_append(cursor->input, context, &at->buffer));
  if (!at->buffer.count || (at->buffer.count < windows->span && windows->drop_remainder))
    return NULL;
  at->to_skip = windows->shift;
  for (int i = 0; i < at->buffer.width; i++)
    SP_TRY(make_window(windows, &at->buffer, i, &element[i]));
  return NULL;
}

static void close_windows(sp_cursor *cursor) {
  sp_elements_free(&((window_cursor *)cursor)->buffer);
}

static const sp_dataset_kind window_kind = {sizeof(window_dataset), sizeof(window_cursor),
                                            .next = next_window, .close = close_windows};

static sp_status *window_op(sp_host_call *call) {
  window_dataset *windows;
  int64_t size, drop;
  SP_TRY(sp_dataset_derive(call, &window_kind, &windows));
  SP_TRY(sp_size_argument(call, "size", 1, &size));
  SP_TRY(sp_size_argument(call, "shift", 1, &windows->shift));
  SP_TRY(sp_size_argument(call, "stride", 1, &windows->stride));
  SP_TRY(sp_size_argument(call, "drop_remainder", 0, &drop));
  windows->span = sp_saturating_add(sp_saturating_mul(size - 1, windows->stride), 1);
  windows->drop_remainder = drop;

  sp_dataset *base = &windows->base;
  int64_t starts = base->input->cardinality;
  if (starts >= 0 && drop) starts = sp_max_i64(starts - windows->span + 1, 0);
  base->cardinality = starts < 0 ? starts : sp_ceil_div(starts, windows->shift);
  base->batch_size = 0;
  SP_TRY(sp_structure_create(&base->arena, base->input->structure.width, &base->structure));
  for (int i = 0; i < base->structure.width; i++) base->structure.types[i] = SP_VARIANT;
  return NULL;
}

const sp_op sp_window_dataset_ops[] = {
    {"WindowDataset", .run = window_op},
    {0},
};
