// Sparse arrays of tensors that never change: a write makes a new version in logarithmic time, and
// versions share what they have in common. So a list needs no owner, lock or copy.
#pragma once

#include "ir/builder.h"

// A zeroed struct is empty. The functions below borrow their arguments, and what they return lasts
// as long as the builder's program, unless it is retained. After an error they return anything
// valid.
typedef struct sp_sequence {
  struct sp_sequence_node *root;
  int height;
} sp_sequence;

void sp_sequence_retain(sp_sequence sequence);
void sp_sequence_release(sp_sequence sequence);

// NULL where nothing is set. Indices are from 0 to INT32_MAX.
sp_tensor *sp_sequence_get(sp_sequence sequence, int64_t index);
// `tensor` may be NULL.
sp_sequence sp_sequence_set(sp_builder *b, sp_sequence sequence, int64_t index, sp_tensor *tensor);
// The first index from `index` on that is set, or -1.
int64_t sp_sequence_next(sp_sequence sequence, int64_t index);
// How many are set.
int64_t sp_sequence_count(sp_sequence sequence);
