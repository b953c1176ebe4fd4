// NumPy's .npz files: zip archives with one .npy file for each array.
#pragma once

#include <stdbool.h>

#include "softpod/softpod.h"

typedef struct {
  char **keys;
  sp_tensor **tensors;
  size_t count;
} npz_arrays;

// Free `out` whether or not this succeeds.
bool npz_read(const char *path, npz_arrays *out);
void npz_arrays_free(npz_arrays *arrays);

// The keys are distinct. Strings become S arrays, and bfloat16 becomes float32.
// A failure or an interrupt leaves whatever was at `path` as it was.
bool npz_write(const char *path, const char *const *keys, sp_tensor *const *tensors, size_t count);

// The same for a lone .npy file. `key` is for messages.
bool npy_read(const char *path, const char *key, sp_tensor **out);
bool npy_write(const char *path, sp_tensor *tensor);
