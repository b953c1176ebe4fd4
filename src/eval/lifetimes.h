// When the evaluator can free each value.
#pragma once

#include "ir/ir.h"

typedef struct sp_lifetime {
  // The values of this instruction's block that nothing needs after it, as a list.
  const sp_instr *first_spent, *next_spent;
  int depth; // Of its block; 0 for the program's body.

  // Private.
  const sp_instr *last_user; // In its own block; NULL if that block yields it.
} sp_lifetime;

// By id. NULL without memory.
const sp_lifetime *sp_find_lifetimes(const sp_program *program, sp_arena *arena);
