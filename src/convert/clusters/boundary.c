#include "convert/clusters/boundary.h"

#include "base/numbers.h"
#include "edit/calls.h"
#include "graph/cluster.h"

bool sp_joins_partitions(const sp_vertex *vertex) {
  return sp_vertex_among(vertex, "TPUPartitionedInput TPUPartitionedInputV2");
}

static bool cuts_partitions(const sp_vertex *vertex) {
  return sp_vertex_among(vertex, "TPUPartitionedOutput TPUPartitionedOutputV2");
}

bool sp_is_boundary(const sp_vertex *vertex) {
  return sp_joins_partitions(vertex) || cuts_partitions(vertex) ||
         sp_vertex_among(vertex, "TPUReplicatedInput TPUReplicatedOutput TPUCompilationResult");
}

sp_outlet sp_boundary_operand(const sp_vertex *vertex, int index) {
  return vertex->inputs.items[index < vertex->inputs.count ? index : 0];
}

// As the node's sharding or its operand gives it, or else the greatest there can be.
static int64_t rank_of_partitions(const sp_spot *spot, int64_t pieces) {
  sp_bytes annotation = sp_vertex_bytes(spot->vertex, "_XlaShardingV2");
  if (!annotation.size) annotation = sp_vertex_bytes(spot->vertex, "_XlaSharding");
  sp_sharding sharding;
  sp_status *flaw = sp_parse_sharding(annotation, (int)sp_min_i64(pieces, SP_MAX_CORES),
                                      &spot->editor->arena, &sharding);
  bool is_tiled = !flaw && sharding.tiling.axis_count;
  sp_status_free(flaw);
  if (is_tiled) return sp_max_i64(sharding.tiling.most_rank, 0);

  sp_outlet source = sp_outlet_source(spot->vertex->inputs.items[0]);
  const Sp__TensorShapeProto *shape = NULL;
  const Sp__AttrValue *declared = sp_vertex_attr(source.vertex, "shape");
  if (sp_outlet_type(source) != SP__DATA_TYPE__DT_RESOURCE) shape = sp_outlet_shape(source);
  else if (declared && declared->value_case == SP__ATTR_VALUE__VALUE_SHAPE) shape = declared->shape;
  // Old graphs write an unknown shape as a scalar's.
  return shape && shape->n_dim ? (int64_t)shape->n_dim : SP_MAX_RANK;
}

bool sp_read_partitions(const sp_spot *spot, sp_tiling *out) {
  const sp_vertex *vertex = spot->vertex;
  int64_t pieces =
      sp_joins_partitions(vertex) ? vertex->inputs.count : sp_vertex_int(vertex, "num_splits");
  const Sp__AttrValue__ListValue *dims = sp_vertex_list(vertex, "partition_dims");
  sp_attr parts = {"partition_dims", SP_ATTR_INT, (int)dims->n_i, .ints = dims->i};
  bool has_one_axis = sp_vertex_among(vertex, "TPUPartitionedInput TPUPartitionedOutput");
  int64_t axis = has_one_axis ? sp_vertex_int(vertex, "partition_dim") : -1, along[SP_MAX_RANK];
  if (!sp_spot_has_inputs(spot, 1) ||
      !sp_spot_require(spot,
                       axis >= -1 && axis < SP_MAX_RANK && pieces > 0 && pieces <= SP_MAX_CORES,
                       SP_INVALID_ARGUMENT, "its axis or its number of partitions is out of range"))
    return false;
  for (int i = 0; i <= axis; i++) along[i] = i < axis ? 1 : pieces;
  if (axis >= 0) parts = (sp_attr){"partition_dim", SP_ATTR_INT, (int)axis + 1, .ints = along};
  if (!sp_spot_note(spot, sp_tiling_of_parts(&parts, out))) return false;
  if (!has_one_axis && parts.count) // Entries beyond the rank repeat each tile.
    out->axis_count = sp_min_i64(out->axis_count, rank_of_partitions(spot, out->piece_count));
  while (out->axis_count && out->parts[out->axis_count - 1] == 1) out->axis_count--;
  if (!parts.count) out->piece_count = pieces;
  return sp_spot_require(
      spot, pieces == (sp_vertex_bool(vertex, "is_packed") ? 1 : out->piece_count),
      SP_INVALID_ARGUMENT, "its %d partitions do not fit its partition_dims", (int)pieces);
}

// ---- Other forms of a cluster ----

// A partitioned input of one replicated input for each core becomes the converse.
static void swap_nesting(sp_vertex *vertex) {
  int cores = vertex->inputs.count, replicas = 0;
  for (int core = 0; core < cores; core++) {
    const sp_vertex *source = sp_outlet_source(vertex->inputs.items[core]).vertex;
    if (sp_vertex_is(source, "TPUReplicatedInput") && source->inputs.count > replicas)
      replicas = source->inputs.count;
  }
  sp_spot spot = sp_spot_of(vertex, false);
  sp_outlet *wholes = replicas > 1 ? SP_EDIT_NEW(spot.editor, sp_outlet, replicas) : NULL;
  if (!wholes) return;
  for (int replica = 0; replica < replicas; replica++) {
    const char *name = sp_editor_format(spot.editor, "replica_%d/%s", replica, vertex->name);
    wholes[replica].vertex = sp_body_add_copy(vertex->body, name, vertex);
    for (int core = 0; core < cores; core++) {
      sp_outlet piece = vertex->inputs.items[core];
      const sp_vertex *source = sp_outlet_source(piece).vertex;
      if (sp_vertex_is(source, "TPUReplicatedInput") && source->inputs.count) {
        for (int i = 0; !replica && i < source->controls.count; i++)
          sp_vertex_add_control(vertex, source->controls.items[i]);
        piece = sp_boundary_operand(source, replica);
      }
      sp_vertex_add_input(wholes[replica].vertex, piece);
    }
  }
  sp_vertex_reset(vertex, "TPUReplicatedInput");
  sp_vertex_connect(vertex, wholes, replicas);
}

static sp_vertex *add_metadata(const sp_spot *spot) {
  static const char *const attrs[] = {"num_replicas", "num_cores_per_replica", "topology",
                                      "device_assignment", "padding_map"};
  sp_vertex *metadata = sp_spot_add(spot, "TPUReplicateMetadata");
  for (size_t i = 0; i < sizeof attrs / sizeof *attrs; i++)
    sp_vertex_set(metadata, attrs[i], sp_vertex_attr(spot->vertex, attrs[i]));
  sp_vertex_set_string(metadata, "_tpu_replicate", spot->vertex->name);
  return sp_spot_in_turn(spot, (sp_outlet){metadata}).vertex;
}

// The inputs of _TPUReplicate are each replica's in turn, and then all that the replicas share.
static sp_vertex *add_call(const sp_spot *spot, const sp_body *function, int replicas, int own) {
  const sp_outlet *inputs = spot->vertex->inputs.items;
  sp_outlet *arguments = SP_EDIT_NEW(spot->editor, sp_outlet, function->arguments.count);
  sp_outlet *operands = SP_EDIT_NEW(spot->editor, sp_outlet, replicas);
  sp_vertex *call = sp_spot_add(spot, "NoOp");
  if (!arguments || !operands) return call;
  for (int i = 0; i < function->arguments.count; i++) {
    for (int replica = 0; i < own && replica < replicas; replica++)
      operands[replica] = inputs[replica * own + i];
    arguments[i] = i < own ? sp_spot_apply(spot, "TPUReplicatedInput", operands, replicas)
                           : inputs[(replicas - 1) * own + i];
  }
  sp_vertex_make_call(call, function, arguments, function->arguments.count);
  sp_vertex_set_string(call, "_tpu_replicate", spot->vertex->name);
  return call;
}

static void open_encapsulated(sp_vertex *vertex) {
  sp_spot spot = sp_spot_of(vertex, false);
  const sp_body *function = sp_vertex_function(vertex, "computation");
  int64_t replicas = sp_vertex_int(vertex, "num_replicas");
  int64_t listed = (int64_t)sp_vertex_list(vertex, "Tinputs")->n_type;
  int64_t distributed = sp_vertex_int(vertex, "num_distributed_variables");
  bool valid = function && replicas > 0 && replicas <= SP_MAX_CORES && distributed >= 0 &&
               distributed <= listed;
  int64_t own = valid ? (listed - distributed) / replicas : 0;
  valid = valid && own <= function->arguments.count &&
          vertex->inputs.count == function->arguments.count + own * (replicas - 1) &&
          sp_vertex_output_count(vertex) == replicas * function->results.count;
  sp_spot_require(&spot, valid, SP_INVALID_ARGUMENT,
                  "its inputs and outputs do not fit its replicas and its function");
  if (!valid) return;
  add_metadata(&spot);
  sp_vertex *call = add_call(&spot, function, (int)replicas, (int)own);
  int count = function->results.count;
  sp_outlet *results = SP_EDIT_NEW(spot.editor, sp_outlet, replicas * count);
  for (int i = 0; results && i < count; i++) {
    sp_vertex *output = SP_AT(&spot, "TPUReplicatedOutput", {call, i}).vertex;
    sp_vertex_set_int(output, "num_replicas", replicas);
    for (int replica = 0; replica < replicas; replica++)
      results[replica * count + i] = (sp_outlet){output, replica};
  }
  sp_spot_finish(&spot, results, (int)replicas * count);
  sp_vertex_add_control(vertex, call);
}

void sp_normalise_boundaries(sp_body *body) {
  for (int i = 0, count = body->vertices.count; i < count && !body->editor->status; i++) {
    sp_vertex *vertex = body->vertices.items[i];
    sp_spot spot = sp_spot_of(vertex, false);
    if (sp_is_boundary(vertex) && !sp_vertex_is(vertex, "TPUCompilationResult"))
      sp_spot_has_inputs(&spot, 1);
    if (sp_joins_partitions(vertex)) swap_nesting(vertex);
    else if (sp_vertex_is(vertex, "_TPUReplicate")) open_encapsulated(vertex);
  }
}

// ---- What is left ----

static void join_partitions(const sp_spot *spot) {
  sp_tiling tiling;
  if (!sp_read_partitions(spot, &tiling)) return;
  sp_outlet *pieces = SP_EDIT_NEW(spot->editor, sp_outlet, tiling.piece_count);
  if (!pieces) return;
  for (int i = 0; i < tiling.piece_count; i++) pieces[i] = sp_boundary_operand(spot->vertex, i);
  // A cluster has made its own arrangements for a variable.
  if (sp_outlet_type(pieces[0]) == SP__DATA_TYPE__DT_RESOURCE) sp_spot_finish(spot, pieces, 1);
  else sp_spot_finish(spot, (sp_outlet[]){sp_spot_join_tiles(spot, pieces, &tiling)}, 1);
}

static void cut_partitions(const sp_spot *spot) {
  sp_tiling tiling;
  if (sp_read_partitions(spot, &tiling))
    sp_spot_finish(spot, sp_spot_cut_tiles(spot, spot->vertex->inputs.items[0], &tiling),
                   (int)tiling.piece_count);
}

// A TPUReplicatedOutput that no cluster feeds passes on what a cluster would have.
static void bypass_cluster(const sp_spot *spot) {
  int64_t count = sp_vertex_int(spot->vertex, "num_replicas");
  if (!sp_spot_require(spot, count > 0 && count <= SP_MAX_CORES, SP_INVALID_ARGUMENT,
                       "num_replicas must be from 1 to %d", SP_MAX_CORES))
    return;
  sp_outlet input = spot->vertex->inputs.items[0];
  const sp_vertex *source = sp_outlet_source(input).vertex;
  sp_outlet *values = SP_EDIT_NEW(spot->editor, sp_outlet, count);
  for (int i = 0; values && i < count; i++)
    values[i] =
        i && sp_vertex_is(source, "TPUReplicatedInput") ? sp_boundary_operand(source, i) : input;
  sp_spot_finish(spot, values, (int)count);
}

void sp_remove_boundaries(sp_body *body) {
  bool in_frames = sp_body_has_frames(body);
  int count = body->vertices.count;
  for (int i = 0; i < count && !body->editor->status; i++) {
    sp_spot spot = sp_spot_of(body->vertices.items[i], in_frames);
    if (sp_vertex_is(spot.vertex, "TPUReplicatedOutput")) bypass_cluster(&spot);
    else if (sp_joins_partitions(spot.vertex)) join_partitions(&spot);
    else if (cuts_partitions(spot.vertex)) cut_partitions(&spot);
  }
  for (int i = 0; i < count && !body->editor->status; i++) {
    sp_vertex *vertex = body->vertices.items[i];
    if (sp_vertex_is(vertex, "TPUReplicatedInput"))
      sp_vertex_forward(vertex, (sp_outlet[]){vertex->inputs.items[0]}, 1);
  }
}
