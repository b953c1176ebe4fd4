// Host nodes that only rearrange data, such as the splits and concatenations around a launch, take
// far longer to lower than to run. So a node that runs again keeps the instructions of its lowering
// as a recipe, which serves while its inputs have the same types and pinned values.
#pragma once

#include "runtime/host.h"

// One node's. A zeroed struct is ready, and several threads may use it at once.
typedef struct sp_recipe_slot {
  atomic_int runs; // It stops counting once a recipe has been tried.
  _Atomic(struct sp_recipe *) recipe;
} sp_recipe_slot;

// NULL unless the node has a recipe that suits these inputs.
const struct sp_recipe *sp_find_recipe(sp_recipe_slot *slot, const sp_host_call *call);
// Sets the call's outputs to what the node's lowering would give. Fails only without memory.
SP_MUST_USE sp_status *sp_follow_recipe(const struct sp_recipe *recipe, const sp_host_call *call);

void sp_recipe_slot_destroy(sp_recipe_slot *slot);
