// Elements that were made ahead of their turn, on the pool. A failure keeps its place in the order.
#pragma once

#include "data/dataset.h"

// It does not depend on the threads, so neither does how far the input has been read.
enum { SP_AHEAD = 16 };

// Zero it to start. An entry with neither components nor a failure is the end of the data.
typedef struct sp_ahead {
  sp_tensor **components; // [SP_AHEAD][width]
  sp_status *failures[SP_AHEAD];
  int width, count, taken;
} sp_ahead;

static inline bool sp_ahead_is_empty(const sp_ahead *ahead) { return ahead->taken == ahead->count; }
static inline sp_tensor **sp_ahead_at(const sp_ahead *ahead, int64_t index) {
  return ahead->components + index * ahead->width;
}

// Fills an empty one from a cursor, stopping after the end or a failure.
SP_MUST_USE sp_status *sp_ahead_fill(sp_ahead *ahead, sp_cursor *cursor, const sp_context *context);
// As sp_cursor_next. It must not be empty.
SP_MUST_USE sp_status *sp_ahead_take(sp_ahead *ahead, sp_tensor **element);
void sp_ahead_free(sp_ahead *ahead);
