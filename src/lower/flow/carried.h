// What loops and branches share: the state that they may change, and items as runs of leaves.
#pragma once

#include "lower/compound.h"

// The node's resources, each once, and the random stream.
typedef struct sp_state {
  struct sp_tracked_slot {
    sp_variable_slot *slot, before;
    bool written; // In any block so far.
  } * slots;
  int count;
} sp_state;

sp_state sp_track_state(sp_builder *b, const sp_call *call);
// Sets each slot's `listed`, which must be cleared again before any node is lowered.
void sp_list_state(const sp_state *state, bool listed);
// Each takes one item for each slot.
void sp_state_before(const sp_state *state, sp_item *contents);
void sp_begin_state(const sp_state *state, const sp_item *contents);
// An error if a variable has changed its shape.
void sp_end_state(sp_builder *b, sp_state *state, sp_item *contents);
// Gives the slots that were written their new contents, and restores the others. After an error it
// restores them all, since a check goes on to the next node.
void sp_adopt_state(const sp_builder *b, const sp_state *state, const sp_item *contents);

// False, with an error, unless a block can yield it.
bool sp_require_yieldable(sp_builder *b, const sp_item *item);
void sp_yield_leaves(sp_builder *b, sp_item item);
