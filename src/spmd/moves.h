// Plans how a tensor gets from one sharding to another, one move at a time.
#pragma once

#include "spmd/cuts.h"

// How the cores hold a tensor.
typedef struct sp_holding {
  sp_spread spread;
  const sp_cut *pending; // Each of its parts has a partial result, which is yet to be combined.
} sp_holding;

typedef struct sp_move {
  sp_opcode op;        // A collective, or slice.
  const sp_cut *along; // The cores that differ in this alone make up a group. NULL for a permute.
  int split, joined;   // The axes that gain and lose that cut.
  sp_holding after;
} sp_move;

// False when there is nothing left to do, or the builder has failed.
bool sp_next_move(sp_mesh *mesh, const sp_type *whole, const sp_holding *now, const sp_spread *goal,
                  sp_move *out);

// The bytes that one core sends on the way.
double sp_cost_of_moves(sp_mesh *mesh, const sp_type *whole, sp_holding now, const sp_spread *goal);
