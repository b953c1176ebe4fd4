#include "runtime/launch/tile_stacks.h"

#include <string.h>

static bool are_adjacent(sp_tensor *const *tiles, int count) {
  size_t bytes = sp_type_bytes(&tiles[0]->type);
  for (int i = 1; bytes && i < count; i++)
    if ((uintptr_t)tiles[i]->data != (uintptr_t)tiles[i - 1]->data + bytes) return false;
  return true;
}

static sp_status *move_into(sp_tensor *stack, sp_variable *const *variables,
                            sp_tensor *const *tiles, int count) {
  const sp_type *type = &tiles[0]->type;
  size_t bytes = sp_type_bytes(type);
  for (int i = 0; i < count; i++) {
    sp_tensor *view;
    memcpy((char *)stack->data + (size_t)i * bytes, tiles[i]->data, bytes);
    SP_TRY(sp_tensor_view(stack, i * sp_type_elements(type), type, &view));
    sp_variable_share(variables[i], tiles[i], view);
    sp_tensor_release(view);
  }
  return NULL;
}

static sp_status *stack_tiles(sp_variable *const *variables, sp_tensor *const *tiles, int count) {
  if (!tiles[0] || are_adjacent(tiles, count)) return NULL;
  const sp_type *type = &tiles[0]->type;
  sp_tensor *stack;
  SP_TRY(sp_tensor_create(&SP_TYPE(type->dtype, count, sp_type_elements(type)), &stack));
  sp_status *status = move_into(stack, variables, tiles, count);
  sp_tensor_release(stack);
  return status;
}

sp_status *sp_stack_read_only_tiles(const sp_cluster *cluster, const sp_launch_arguments *arguments,
                                    const sp_lowered_cluster *lowered) {
  int count = cluster->placement.replica_count;
  for (int i = 0; i < cluster->arguments.count; i++) {
    const sp_cluster_argument *argument = &cluster->arguments.items[i];
    // A variable that serves several replicas cannot be in all their lanes.
    bool is_repeated = argument->is_broadcast && count > cluster->placement.spmd_cores;
    if (!sp_deals_tiles(argument) || is_repeated ||
        lowered->first_written[arguments->replicas->facts[i].same_as] >= 0)
      continue;
    SP_TRY(stack_tiles(&arguments->variables[argument->first_input],
                       &arguments->snapshots[argument->first_input], count));
  }
  return NULL;
}
