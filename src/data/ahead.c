#include "data/ahead.h"

#include "base/memory.h"

// Makes an empty one ready to be filled.
static sp_status *ahead_begin(sp_ahead *ahead, int width) {
  if (!ahead->components)
    ahead->components = sp_memory_zeroed((size_t)width * SP_AHEAD * sizeof(sp_tensor *));
  if (!ahead->components) return sp_out_of_memory();
  ahead->width = width;
  ahead->count = ahead->taken = 0;
  return NULL;
}

sp_status *sp_ahead_fill(sp_ahead *ahead, sp_cursor *cursor, const sp_context *context) {
  SP_TRY(ahead_begin(ahead, sp_cursor_width(cursor)));
  for (bool more = true; more && ahead->count < SP_AHEAD; ahead->count++) {
    sp_tensor **element = sp_ahead_at(ahead, ahead->count);
    sp_status *status = sp_cursor_next(cursor, context, element);
    // A cancelled read takes no place: a later step reads on from here.
    if (sp_status_code(status) == SP_CANCELLED) return status;
    ahead->failures[ahead->count] = status;
    more = element[0];
  }
  return NULL;
}

sp_status *sp_ahead_take(sp_ahead *ahead, sp_tensor **element) {
  sp_element_move(element, sp_ahead_at(ahead, ahead->taken), ahead->width);
  sp_status *failure = ahead->failures[ahead->taken];
  ahead->failures[ahead->taken++] = NULL;
  return failure;
}

void sp_ahead_free(sp_ahead *ahead) {
  for (int i = 0; i < SP_AHEAD; i++) sp_status_free(ahead->failures[i]);
  if (ahead->components) sp_tensor_release_all(ahead->components, ahead->width * SP_AHEAD);
  sp_memory_free(ahead->components);
  *ahead = (sp_ahead){0};
}
