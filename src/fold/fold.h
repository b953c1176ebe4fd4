// Folding several replicas into one program, for when there are fewer devices than cores.
//
// Device d runs replicas d * lanes to (d + 1) * lanes - 1, its lanes. What they share is computed
// once, their products with a shared weight merge, and collectives among them become arithmetic.
#pragma once

#include "base/settings.h"
#include "ir/ir.h"

// Where a parameter or result of the original is among those of the folded program.
typedef struct sp_folded_place {
  int first;
  // If so, it is the same on every replica of every device, and takes one place. Otherwise lane i's
  // is at first + i.
  bool is_shared;
} sp_folded_place;

typedef struct sp_folded {
  // Its replicas are the devices. Each host call of the original is one for each lane, in order,
  // with the lane in attrs.axis. All devices reach the same host calls and collectives.
  sp_program *program;
  int lanes;
  const sp_folded_place *parameters, *results; // They live in the program's arena.
} sp_folded;

// `device_count` divides the program's replica count, and may equal it. `shared_parameters` may be
// NULL for none. The caller frees out->program before `program`. It is NULL if the replicas cannot
// run together, because a host call or a collective lies in a loop or branch through which they may
// take different paths.
SP_MUST_USE sp_status *sp_fold_replicas(const sp_program *program, const bool *shared_parameters,
                                        int device_count, sp_settings settings, sp_folded *out);
