// How many bytes a program would hold at once in a TPU's memory.
#pragma once

#include "ir/ir.h"

// With the padding of the layout that wastes least.
int64_t sp_padded_bytes(const sp_type *type);

typedef struct sp_footprint {
  int64_t arguments, peak; // The peak is on top of the arguments.
  const sp_instr *largest; // Of the values that are stored; may be NULL.
} sp_footprint;

// The results from `first_update` on take the place of arguments.
SP_MUST_USE sp_status *sp_measure_footprint(sp_program *program, int first_update,
                                            sp_footprint *out);
