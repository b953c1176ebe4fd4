// Walks back from the outputs, and rewires each edge past the loops and clusters that it crosses.
//
// A loop that the walk enters by an Exit is part of the forward pass, and stays whole. Any other is
// one that the outputs lie in, and goes.
#include <stdlib.h>
#include <string.h>

#include "cut/cutter.h"
#include "graph/op_families.h"

#define DATA_OPS                                                                                   \
  "InfeedDequeue InfeedDequeueTuple IteratorGetNext IteratorGetNextSync OptionalGetValue "         \
  "MultiDeviceIteratorGetNextFromShard QueueDequeueV2 QueueDequeueManyV2 QueueDequeueUpToV2 "      \
  "Placeholder PlaceholderV2"
#define EXCHANGE_OPS                                                                               \
  "AllToAll CollectivePermute CollectiveReduce CollectiveReduceV2 CollectiveGatherV2 "             \
  "CollectiveAllToAllV2 CollectiveReduceScatterV2 XlaAllReduce XlaReduceScatter XlaHostCompute "   \
  "XlaRecvFromHost XlaSpmdFullToShardShape XlaSpmdShardToFullShape TPUReplicatedOutput "           \
  "TPUPartitionedInput TPUPartitionedInputV2 TPUPartitionedOutput TPUPartitionedOutputV2"

typedef struct {
  sp_vertex *vertex;
  int depth; // How many loops that stay are around it.
} visit;

typedef struct {
  sp_cutter *cutter;
  sp_editor *editor;
  sp_map seen, needed_names, inputs, kept_frames; // Sets of names.
  SP_VECTOR(visit) pending;
  sp_outlets *needed;
  const sp_vertex *first_sum;
} walk;

// False if the name was there already.
static bool add_name(walk *w, sp_map *set, const char *name) {
  if (sp_map_get_name(set, name)) return false;
  return sp_map_put_name(set, &w->editor->arena, name, w) ||
         sp_editor_note(w->editor, sp_out_of_memory());
}

// ---- TensorFlow 1 loops ----

static sp_vertex *operand_among(const sp_vertex *v, const char *ops) {
  for (int i = 0; i < v->inputs.count; i++)
    if (sp_vertex_among(v->inputs.items[i].vertex, ops)) return v->inputs.items[i].vertex;
  return NULL;
}

static sp_vertex *back_edge(const sp_vertex *v) {
  return sp_vertex_among(v, "Merge RefMerge") ? operand_among(v, SP_NEXT_ITERATION_OPS) : NULL;
}

// For a loop's Exit, Switch, Merge or Enter, the Enter of the same variable. Otherwise NULL.
static sp_vertex *entrance(sp_vertex *v) {
  if (sp_vertex_among(v, "Exit RefExit")) v = sp_input_of(v, 0).vertex;
  if (sp_vertex_among(v, "Switch RefSwitch")) {
    if (!sp_vertex_is(sp_input_of(v, 1).vertex, "LoopCond")) return NULL;
    v = sp_input_of(v, 0).vertex;
  }
  if (back_edge(v)) return operand_among(v, "Enter RefEnter");
  return sp_vertex_among(v, "Enter RefEnter") ? v : NULL;
}

static bool goes_with_its_loop(const walk *w, sp_vertex *v) {
  const sp_vertex *enter = sp_vertex_among(v, "Exit RefExit") ? NULL : entrance(v);
  if (!enter) return false;
  sp_bytes frame = sp_vertex_bytes(enter, "frame_name");
  return !sp_map_get(&w->kept_frames, frame.data, frame.size);
}

bool sp_is_carried(const sp_vertex *vertex) {
  const sp_vertex *next = back_edge(vertex);
  if (next) return sp_origin(sp_input_of(next, 0)).vertex != vertex;
  return sp_vertex_bool(vertex, SP_CARRIED_ATTR);
}

// The control edges that put a constant in a branch, or in a loop that stays.
static bool is_kept_pivot(const walk *w, sp_vertex *control) {
  sp_vertex *v = sp_vertex_is(control, "Identity") ? sp_input_of(control, 0).vertex : control;
  return (sp_vertex_among(v, "Switch RefSwitch") || back_edge(v)) && !goes_with_its_loop(w, v);
}

// ---- Edges ----

// Where the host has dealt data out by arithmetic, one replica's share is the natural input.
static bool is_dealt_out(const walk *w, sp_vertex *v) {
  if (w->cutter->options->input_count || !sp_vertex_is(v, "TPUReplicatedInput") ||
      v->inputs.count < 2 || sp_variable_behind((sp_outlet){v}) ||
      sp_outlet_type((sp_outlet){v}) == SP__DATA_TYPE__DT_RESOURCE)
    return false;
  sp_outlet first = sp_origin(v->inputs.items[0]), second = sp_origin(v->inputs.items[1]);
  return (first.vertex != second.vertex || first.index != second.index) &&
         !sp_vertex_among(first.vertex, "Const " DATA_OPS);
}

// Images often cross the infeed with the batch as a late axis, which suits a TPU's memory. If this
// node brings it back to the front, returns the data that it is given. Otherwise no vertex.
static sp_outlet transposed_images(const sp_vertex *v) {
  if (!sp_vertex_is(v, "Transpose")) return (sp_outlet){0};
  const sp_tensor *order = sp_outlet_constant(sp_origin(sp_input_of(v, 1)));
  sp_outlet data = sp_origin(sp_input_of(v, 0));
  if (sp_vertex_is(data.vertex, "Reshape")) data = sp_origin(sp_input_of(data.vertex, 0));
  bool restores_batch = order && sp_dtype_in(order->type.dtype, SP_SIGNED) &&
                        sp_type_elements(&order->type) == 4 && sp_tensor_int(order, 0) >= 2;
  return restores_batch && sp_vertex_among(data.vertex, "InfeedDequeue InfeedDequeueTuple")
             ? data
             : (sp_outlet){0};
}

// The input that a piece of scaffolding hands on as `outlet`, or -1.
static int handed_on(const walk *w, sp_outlet outlet) {
  sp_vertex *v = outlet.vertex;
  if (sp_vertex_is(v, "IdentityN")) return outlet.index;
  if (goes_with_its_loop(w, v)) {
    if (!back_edge(v)) return 0;
    return sp_is_carried(v) ? -1 : sp_input_of(v, 0).vertex != entrance(v);
  }
  bool is_scaffolding =
      sp_vertex_is(v, "Identity")
          ? sp_outlet_type(outlet) == SP__DATA_TYPE__DT_RESOURCE ||
                sp_vertex_attr(v, "_tpu_input_identity") ||
                sp_vertex_attr(v, "_tpu_output_identity")
          : (sp_vertex_among(v, "TPUReplicatedInput XlaSharding") && !is_dealt_out(w, v)) ||
                (sp_vertex_is(v, "TPUReplicatedOutput") && !outlet.index) ||
                sp_is_whole_on_each_core(v);
  return is_scaffolding ? 0 : -1;
}

static sp_status *resolve(const walk *w, sp_outlet *edge) {
  for (int steps = 0, input; (input = handed_on(w, *edge)) >= 0; steps++) {
    if (input >= edge->vertex->inputs.count || steps > w->cutter->graph->vertices.count)
      return sp_vertex_error(edge->vertex, SP_INVALID_ARGUMENT,
                             "it lacks an input, or lies on a cycle");
    *edge = edge->vertex->inputs.items[input];
  }
  return NULL;
}

static void schedule(walk *w, sp_vertex *v, int depth) {
  if (add_name(w, &w->seen, v->name)) SP_EDIT_PUSH(w->editor, &w->pending, (visit){v, depth});
}

static sp_status *follow(walk *w, sp_outlet *edge, int depth) {
  SP_TRY(resolve(w, edge));
  sp_vertex *v = edge->vertex;
  bool is_data = sp_vertex_among(v, "TPUReplicatedInput " DATA_OPS) ||
                 (!w->cutter->options->input_count && transposed_images(v).vertex);
  if (!is_data && !goes_with_its_loop(w, v)) {
    schedule(w, v, depth);
  } else if (depth > 0) {
    return sp_vertex_error(v, SP_INVALID_ARGUMENT,
                           "it brings data into a loop, but an output comes from after that loop; "
                           "name outputs inside it, as 'softpod inspect' suggests");
  } else if (!sp_map_get_name(&w->inputs, v->name) &&
             add_name(w, &w->needed_names, sp_outlet_name(*edge))) {
    SP_EDIT_PUSH(w->editor, w->needed, *edge);
  }
  return NULL;
}

// ---- Nodes ----

// Until TensorFlow 1.11 the groups were an attribute, which gave each replica's group.
static int64_t size_of_group(const sp_vertex *sum) {
  sp_shape groups = sp_recorded_shape(sp_origin(sp_input_of(sum, 1)));
  if (groups.rank == 2) return groups.dims[1];
  const Sp__AttrValue__ListValue *ids = sp_vertex_list(sum, "group_assignment");
  int64_t size = 0;
  for (size_t i = 0; i < ids->n_i; i++) size += ids->i[i] == ids->i[0];
  return size;
}

static sp_status *multiply_instead(walk *w, sp_vertex *sum) {
  int64_t size = size_of_group(sum);
  if (size < 1)
    return sp_vertex_error(sum, SP_UNIMPLEMENTED,
                           "the graph does not say how many replicas it sums; name outputs before "
                           "it, or add --inputs %s",
                           sum->name);
  sp_outlet x = sp_input_of(sum, 0);
  sp_outlet count = sp_body_scalar(sum->body, sp_editor_format(w->editor, "%s/replicas", sum->name),
                                   sp_outlet_type(x), (double)size);
  sp_vertex_reset(sum, "Mul");
  sp_vertex_connect(sum, (sp_outlet[]){x, count}, 2);
  if (!w->first_sum) w->first_sum = sum;
  return NULL;
}

// So that each variable is used through reads alone.
static void read_then_gather(walk *w, sp_vertex *v) {
  int64_t batch_dims = sp_vertex_int(v, "batch_dims");
  sp_vertex *read =
      sp_body_add(v->body, sp_editor_format(w->editor, "%s/read", v->name), "ReadVariableOp");
  sp_vertex_add_input(read, sp_input_of(v, 0));
  sp_vertex_set_type(read, "dtype", sp_vertex_type(v, "dtype"));
  sp_outlet indices = sp_input_of(v, 1);
  sp_outlet axis = sp_body_scalar(v->body, sp_editor_format(w->editor, "%s/axis", v->name),
                                  SP__DATA_TYPE__DT_INT32, (double)batch_dims);
  sp_vertex_reset(v, "GatherV2");
  sp_vertex_connect(v, (sp_outlet[]){{read}, indices, axis}, 3);
  sp_vertex_set_int(v, "batch_dims", batch_dims);
}

static sp_status *make_plain(walk *w, sp_vertex *v) {
  if (sp_vertex_is(v, SP_MISSING_OP))
    return sp_error(SP_INVALID_ARGUMENT, "the graph has no node named '%s'", v->name);
  if (sp_vertex_among(v, EXCHANGE_OPS))
    return sp_vertex_error(v, SP_UNIMPLEMENTED,
                           "it needs other cores or the host, so one replica cannot compute it; "
                           "name outputs before it, add --inputs %s, or convert the whole model",
                           v->name);
  if (sp_vertex_is(v, "CrossReplicaSum")) return multiply_instead(w, v);
  if (sp_vertex_is(v, "ResourceGather")) read_then_gather(w, v);
  if (sp_vertex_is(v, "XlaReplicaId")) {
    sp_outlet zero = sp_body_scalar(v->body, v->name, SP__DATA_TYPE__DT_INT32, 0);
    sp_vertex_forward(v, &zero, 1);
  }
  return NULL;
}

static sp_status *take_in(walk *w, visit at) {
  sp_vertex *v = at.vertex;
  SP_TRY(make_plain(w, v));
  const sp_vertex *enter = entrance(v);
  if (enter && sp_vertex_among(v, "Exit RefExit")) {
    (void)add_name(w, &w->kept_frames, sp_vertex_string(enter, "frame_name"));
    at.depth++;
  }
  at.depth -= sp_vertex_among(v, "Enter RefEnter");
  for (int i = 0; i < v->inputs.count; i++) SP_TRY(follow(w, &v->inputs.items[i], at.depth));
  int kept = 0;
  for (int i = 0; i < v->controls.count; i++) {
    sp_vertex *control = v->controls.items[i];
    if (!is_kept_pivot(w, control)) continue;
    v->controls.items[kept++] = control;
    schedule(w, control, at.depth);
  }
  v->controls.count = kept;
  return sp_editor_check(w->editor);
}

static int compare_places(const void *a, const void *b) {
  const sp_outlet *x = a, *y = b;
  return x->vertex == y->vertex ? x->index - y->index : x->vertex->id - y->vertex->id;
}

sp_status *sp_cut_extract(sp_cutter *c, sp_outlets *needed) {
  walk w = {c, c->editor, .needed = needed};
  for (int i = 0; i < c->inputs.count; i++)
    (void)add_name(&w, &w.inputs, c->inputs.items[i].vertex->name);
  for (int i = 0; i < c->outputs.count; i++) schedule(&w, c->outputs.items[i].vertex, 0);
  while (w.pending.count) SP_TRY(take_in(&w, w.pending.items[--w.pending.count]));
  if (needed->count) qsort(needed->items, (size_t)needed->count, sizeof(sp_outlet), compare_places);
  if (w.first_sum)
    sp_cut_note(c, true,
                "the forward pass sums across replicas, as in '%s'; each such sum is now a product "
                "with the size of its group, as if every replica had been given this batch",
                w.first_sum->name);
  return sp_editor_check(c->editor);
}

// ---- Keys ----

static const char *key_for(const sp_cutter *c, sp_outlet needed, int position) {
  sp_outlet images = transposed_images(needed.vertex);
  if (images.vertex) needed = images;
  const char *feature = sp_feature_name(sp_origin(needed));
  if (feature) return feature;
  const sp_vertex *v = needed.vertex;
  if (!sp_vertex_among(v, SP_PLACEHOLDER_OPS) || sp_is_carried(v))
    return sp_editor_format(c->editor, "input_%d",
                            sp_vertex_is(v, "InfeedDequeueTuple") ? needed.index : position);
  const sp_model *model = c->editor->model;
  const char *tensor = sp_outlet_name(needed);
  for (int i = 0; i < model->signature_count; i++)
    for (size_t k = 0; k < model->signatures[i].input_count; k++)
      if (!strcmp(model->signatures[i].input_tensors[k], tensor))
        return sp_editor_format(c->editor, "%s", model->signatures[i].input_keys[k]);
  return v->name;
}

void sp_cut_choose_keys(const sp_cutter *c, sp_outlets tensors, const char **keys) {
  walk w = {.editor = c->editor};
  for (int i = 0; i < c->inputs.count; i++) (void)add_name(&w, &w.seen, c->inputs.items[i].key);
  for (int i = 0; i < tensors.count; i++)
    if (keys[i]) (void)add_name(&w, &w.seen, keys[i]);
  for (int i = 0; i < tensors.count; i++) {
    if (keys[i]) continue;
    keys[i] = key_for(c, tensors.items[i], c->inputs.count + i);
    while (!add_name(&w, &w.seen, keys[i]) && !c->editor->status)
      keys[i] = sp_editor_format(c->editor, "%s_%d", keys[i], i);
  }
}
