// Memory whose size a file or a model decides, and which therefore counts against --memory-limit.
#pragma once

#include "softpod/softpod.h"

// A zeroed struct is empty.
typedef struct {
  sp_tensor *holder;
  char *bytes; // Uninitialised, and aligned for any element.
} storage;

SP_MUST_USE sp_status *storage_create(size_t count, size_t size, storage *out);
// Leaves it empty.
void storage_free(storage *s);
