#include "lower/sharding.h"

#include "lower/lower.h"
#include "lower/tiles.h"

sp_tiles sp_tiles_for(sp_builder *b, const sp_sharding *sharding, const sp_type *type, int cores) {
  sp_tiles tiles = {0};
  int count = 1;
  if (!sp_require_tiling_fits(b, type, &sharding->tiling)) return tiles;
  for (int axis = 0; axis < type->rank; axis++)
    count *= tiles.parts[axis] = (int)sp_parts_along(&sharding->tiling, axis);
  int32_t *holders = count > 1 ? SP_SCRATCH(b, int32_t, cores) : NULL;
  if (!holders) return (sp_tiles){0};
  for (int piece = 0; piece < cores; piece++) holders[piece] = sp_core_of_piece(sharding, piece);
  tiles.holders = (sp_groups){count, cores / count, holders};
  return tiles;
}

static sp_axes unspecified_axes(const sp_call *call, int rank) {
  const sp_attr *dims = sp_attr_list(call->node, "unspecified_dims");
  sp_axes open = 0;
  for (int i = 0; i < dims->count; i++)
    open |= 1U << sp_checked_axis(call->builder, dims->ints[i], rank);
  return open;
}

// One sharding on a node with several outputs is for those that it fits.
static void annotate_output(const sp_call *call, const sp_sharding *sharding, bool is_explicit,
                            sp_item *output) {
  sp_builder *b = call->builder;
  sp_value x = output->value;
  if (!x || !sp_dtype_in(x->type.dtype, SP_PLAIN) || !sharding->says_where) return;
  if (!is_explicit && !sp_tiling_fits(&sharding->tiling, x->type.rank)) return;
  sp_tiles tiles = sp_tiles_for(b, sharding, &x->type, call->scope->placement.cores_per_replica);
  if (is_explicit) tiles.open = unspecified_axes(call, x->type.rank);
  output->value = sp_shard(b, x, &tiles);
}

void sp_apply_annotation(sp_call *call) {
  sp_builder *b = call->builder;
  const sp_node *node = call->node;
  if (!call->scope->follows_shardings || call->per_core || !node->output_count || sp_failed(b))
    return;
  bool is_explicit = sp_node_is(node, "XlaSharding");
  const sp_bytes *annotation = sp_sharding_annotation(node);
  if (!annotation && !is_explicit) return;
  sp_sharding *shardings = SP_SCRATCH(b, sp_sharding, node->output_count);
  if (!shardings) return;
  sp_fail_with(b, sp_parse_shardings(annotation ? *annotation : sp_attr_bytes(node, "sharding"),
                                     call->scope->placement.cores_per_replica, &b->program->arena,
                                     shardings, node->output_count));
  for (int i = 0; i < node->output_count && !sp_failed(b); i++)
    annotate_output(call, &shardings[i], is_explicit, &call->outputs[i]);
}

void sp_refuse_in_shared_region(const sp_call *call, const char *what) {
  if (!call->scope || !call->scope->shares_regions || sp_failed(call->builder)) return;
  call->scope->obstacle = (sp_obstacle){call->node, what};
  sp_fail(call->builder, SP_UNIMPLEMENTED, "a manual region holds %s", what);
}
