// The header of a NumPy .npy file: a magic string, a version, a length and a Python dictionary.
#pragma once

#include <stdbool.h>

#include "softpod/softpod.h"

#define NPY_MAGIC "\x93NUMPY"

enum {
  NPY_MAGIC_SIZE = sizeof NPY_MAGIC - 1,
  NPY_MAX_RANK = 64,
  NPY_MAX_HEADER_SIZE = 65535,
  NPY_WRITTEN_HEADER_CAPACITY = 128 + 21 * NPY_MAX_RANK,
};

typedef struct {
  char descr[32]; // Such as "<f4", cut short if it is longer.
  bool fortran_order;
  int rank;
  int64_t dims[NPY_MAX_RANK];
} npy_header;

// How a descr's elements are stored.
typedef struct {
  sp_dtype dtype;
  char kind; // NumPy's letter, such as 'f' or 'U'.
  size_t item_size;
  size_t swap_size; // The size of the words whose bytes must be reversed, or 0.
} npy_type;

// Parses the terminated text of the dictionary. Returns what is wrong with it, or NULL.
const char *npy_parse_header(const char *text, npy_header *out);
// False, without a report, if softpod has no such type. complex128 gives SP_C64.
bool npy_parse_type(const char *descr, npy_type *out);

// Writes all that precedes the data, and returns its size. `tensor` is not bfloat16.
size_t npy_format_header(const sp_tensor *tensor, size_t item_size,
                         char out[NPY_WRITTEN_HEADER_CAPACITY]);
