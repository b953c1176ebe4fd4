// Where and when each instruction runs.
//
// The host steps through the program's body, and the blocks of the loops and branches that need it.
// Such a block's stops keep their order, and cut it into phases. A phase is some arithmetic on the
// host, then at most one segment, then a stop or the block's end.
#pragma once

#include "ir/ir.h"

typedef enum sp_side {
  SP_INSIDE_DEVICE, // In a block of a loop or branch that a device runs whole.
  SP_ON_DEVICE,
  SP_ON_HOST, // A parameter, a stop's result, or arithmetic that the host would else wait for.
  SP_AT_STOP,
} sp_side;

typedef struct sp_place {
  sp_side side;
  int phase;
  bool is_live;
  // The last phase that reads it, plus one if the stop or the end of that phase does.
  int needed_until;
} sp_place;

// By id. NULL without memory.
const sp_place *sp_find_places(const sp_program *program, bool runs_apart, sp_arena *arena);

// Whether something after its segment reads a value that a device computes.
static inline bool sp_is_exported(const sp_place *place) {
  return place->needed_until > place->phase;
}

// Whether it costs nothing, on either side, so that whoever needs it makes their own.
static inline bool sp_is_made_anywhere(const sp_instr *x) {
  return x->op == SP_OP_CONSTANT || x->op == SP_OP_REPLICA_ID;
}
// Whether a segment that needs the value computes it again, rather than take it as an argument.
bool sp_is_copied(const sp_place *places, const sp_instr *x);
