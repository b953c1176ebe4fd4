// What a monitor knows of a tensor, for as long as the session uses it. A note follows its tensor
// through calls, queues and variables. Any number of threads may use one table.
#pragma once

#include <pthread.h>

#include "tensor/tensor.h"

typedef struct sp_note {
  sp_tensor *value; // NULL if there is no note.
  bool flag;
} sp_note;

typedef struct sp_notes {
  pthread_mutex_t mutex;
  struct sp_noted *slots; // Open addressing.
  size_t slot_count, count;
  size_t held_bytes, sweep_at;
} sp_notes;

void sp_notes_init(sp_notes *notes);
void sp_notes_destroy(sp_notes *notes);

// Adds or replaces. The table keeps both tensors, so neither can change.
SP_MUST_USE sp_status *sp_put_note(sp_notes *notes, sp_tensor *about, sp_note note);
// The caller releases its value. `about` may be NULL.
sp_note sp_get_note(sp_notes *notes, const sp_tensor *about);
// Drops the tensors that nothing else holds. Adding notes also does so from time to time.
void sp_sweep_notes(sp_notes *notes);
