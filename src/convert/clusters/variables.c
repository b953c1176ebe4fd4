// A TPU reads the variables before a launch, gives each replica its own copy, and keeps one
// replica's writes. Here that replica works on the variable itself. Each of the others gets a
// temporary variable, which is made afresh for each launch, so that launches may overlap.
#include "convert/clusters/boundary.h"
#include "convert/clusters/launch.h"
#include "graph/op_families.h"

static bool is_partitioned(const sp_launch_variable *variable) {
  return sp_joins_partitions(variable->source.vertex);
}

static sp_outlet part_of(const sp_launch_variable *variable, int piece) {
  return is_partitioned(variable) ? sp_boundary_operand(variable->source.vertex, piece)
                                  : variable->source;
}

// New nodes are named after the variable, and wait for the launch's start.
static sp_spot spot_of(const sp_launch *launch, const sp_launch_variable *variable) {
  return (sp_spot){launch->region.editor, variable->source.vertex, launch->region.start};
}

sp_launch_variable *sp_launch_claim(sp_launch *launch, sp_outlet handle, int replica,
                                    const sp_variable_use *use) {
  sp_launch_variable claimed = {handle, sp_untiled, .owner = replica};
  sp_outlet source = sp_outlet_source(handle);
  if (sp_joins_partitions(source.vertex)) {
    claimed.source = source;
    sp_spot spot = spot_of(launch, &claimed);
    if (!sp_read_partitions(&spot, &claimed.tiling)) return NULL;
  }
  sp_outlet key = sp_outlet_source(part_of(&claimed, 0));
  if (claimed.tiling.axis_count) key.index = -1 - key.index; // The whole is not its first tile.
  sp_launch_variable *variable = sp_outlet_map_get(&launch->variables_by_source, key);
  if (!variable) {
    variable = SP_EDIT_NEW(launch->region.editor, sp_launch_variable, 1);
    if (!variable) return NULL;
    *variable = claimed;
    if (sp_vertex_is(key.vertex, "VarHandleOp"))
      variable->use.type = sp_vertex_type(key.vertex, "dtype");
    sp_outlet_map_put(&launch->variables_by_source, key, variable);
    SP_EDIT_PUSH(launch->region.editor, &launch->variables, variable);
  }
  variable->is_shared |= replica != variable->owner;
  if (replica < variable->owner) variable->owner = replica;
  sp_add_variable_use(&variable->use, use);
  return variable;
}

static sp_outlet read_after(const sp_spot *spot, sp_outlet handle, Sp__DataType type,
                            sp_vertex *after) {
  sp_outlet value = SP_AT(spot, "ReadVariableOp", handle);
  sp_vertex_set_type(value.vertex, "dtype", type);
  if (after) sp_vertex_add_control(value.vertex, after);
  return value;
}

static sp_outlet handle_after(const sp_spot *spot, sp_outlet handle, sp_vertex *after) {
  handle = SP_AT(spot, "Identity", handle);
  sp_vertex_add_control(handle.vertex, after);
  return handle;
}

sp_outlet sp_launch_variable_value(sp_launch *launch, sp_launch_variable *variable) {
  if (variable->value.vertex) return variable->value;
  sp_spot spot = spot_of(launch, variable);
  int count = variable->tiling.axis_count ? (int)variable->tiling.piece_count : 1;
  sp_outlet *tiles = SP_EDIT_NEW(spot.editor, sp_outlet, count);
  if (!sp_spot_require(&spot, variable->use.type, SP_UNIMPLEMENTED,
                       "nothing in its cluster says what type of variable it is; read it there"))
    return variable->source;
  for (int i = 0; i < count; i++)
    tiles[i] = read_after(&spot, part_of(variable, i), variable->use.type, spot.anchor);
  variable->value = sp_spot_join_tiles(&spot, tiles, &variable->tiling);
  if (launch->end) sp_vertex_add_control(launch->end, variable->value.vertex);
  return variable->value;
}

static sp_outlet add_temporary(sp_launch *launch, sp_launch_variable *variable) {
  sp_spot spot = spot_of(launch, variable);
  sp_outlet handle = {sp_spot_add(&spot, "VarHandleOp")};
  sp_vertex_set_string(handle.vertex, "shared_name", SP_ANONYMOUS_NAME);
  sp_vertex_set_type(handle.vertex, "dtype", variable->use.type);
  sp_vertex_set_shape(handle.vertex, "shape", NULL);
  sp_outlet value = sp_launch_variable_value(launch, variable);
  return handle_after(&spot, handle, SP_AT(&spot, "AssignVariableOp", handle, value).vertex);
}

static sp_outlet owner_handle(sp_launch *launch, sp_launch_variable *variable) {
  if (variable->tiling.axis_count) return add_temporary(launch, variable);
  if (!variable->is_shared || !variable->use.is_written) return part_of(variable, 0);
  sp_spot spot = spot_of(launch, variable);
  return handle_after(&spot, part_of(variable, 0),
                      sp_launch_variable_value(launch, variable).vertex);
}

sp_outlet sp_launch_variable_handle(sp_launch *launch, sp_launch_variable *variable, int replica) {
  if (replica == variable->owner || !variable->use.is_written) {
    if (!variable->handle.vertex) variable->handle = owner_handle(launch, variable);
    return variable->handle;
  }
  sp_outlet key = {variable->source.vertex, replica};
  sp_vertex *copy = sp_outlet_map_get(&variable->copies, key);
  if (!copy) copy = add_temporary(launch, variable).vertex;
  sp_outlet_map_put(&variable->copies, key, copy);
  return (sp_outlet){copy};
}

static void write_back(sp_launch *launch, const sp_launch_variable *variable, sp_vertex *finished) {
  sp_spot spot = spot_of(launch, variable);
  const sp_tiling *tiling = &variable->tiling;
  if (!sp_spot_require(&spot, spot.vertex->inputs.count == tiling->piece_count, SP_INVALID_ARGUMENT,
                       "its cluster writes it, but one packed variable cannot hold several tiles"))
    return;
  sp_outlet value = read_after(&spot, variable->handle, variable->use.type, finished);
  sp_outlet *tiles = sp_spot_cut_tiles(&spot, value, tiling);
  for (int i = tiling->axis_count ? 0 : 1; tiles && i < tiling->piece_count; i++)
    sp_vertex_add_control(launch->end,
                          SP_AT(&spot, "AssignVariableOp", part_of(variable, i), tiles[i]).vertex);
}

void sp_launch_write_back(sp_launch *launch, sp_vertex *finished) {
  for (int i = 0; i < launch->variables.count; i++) {
    const sp_launch_variable *variable = launch->variables.items[i];
    if (variable->use.is_written && variable->tiling.piece_count > 1 && variable->handle.vertex)
      write_back(launch, variable, finished);
  }
}
