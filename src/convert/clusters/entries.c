// The edges into a cluster.
#include <stdlib.h>

#include "convert/clusters/boundary.h"
#include "convert/clusters/launch.h"
#include "proto/decode.h"
#include "proto/tpu.pb-c.h"

typedef struct edge {
  sp_entry entry;
  sp_vertex *replicated; // Its TPUReplicatedInput, or NULL.
  bool is_handle;
  bool is_only_read; // All its users are ReadVariableOp.
  sp_variable_use use;
  sp_launch_variable **variables; // By lane.
} edge;

typedef struct gatherer {
  sp_launch *launch;
  sp_region *region;
  const bool *follows_write;
  SP_VECTOR(edge *) edges;
  sp_map uses;
} gatherer;

// ---- What precedes the launch ----

// TPUStrategy makes boundary ops while it traces the cluster, so they can hang on its nodes.
static bool is_inside(const gatherer *g, const sp_vertex *vertex) {
  return vertex == g->launch->replication.metadata || sp_member_in(g->region, vertex);
}

static void wait_for_controls(const gatherer *g, const sp_vertex *vertex) {
  for (int i = 0; i < vertex->controls.count; i++) {
    sp_vertex *control = vertex->controls.items[i];
    bool is_idle = sp_vertex_is(control, "NoOp") && !control->controls.count &&
                   control->id < g->region->roster->count;
    if (!is_idle && !is_inside(g, control)) sp_vertex_add_control(g->launch->start, control);
  }
}

static void release_from_cluster(const gatherer *g, sp_vertex *vertex) {
  wait_for_controls(g, vertex);
  int kept = 0;
  for (int i = 0; i < vertex->controls.count; i++)
    if (!is_inside(g, vertex->controls.items[i]))
      vertex->controls.items[kept++] = vertex->controls.items[i];
  vertex->controls.count = kept;
}

// The variables are read once all the arguments are ready, which shows only if one follows a write.
static void wait_for_operand(const gatherer *g, sp_outlet operand) {
  sp_vertex *source = sp_outlet_source(operand).vertex;
  if (sp_joins_partitions(source)) release_from_cluster(g, source);
  int id = operand.vertex->id;
  if (g->launch->end && id < g->region->roster->count && g->follows_write[id])
    sp_vertex_add_control(g->launch->start, operand.vertex);
}

// ---- Edges ----

static sp_vertex *find_replicated_input(const gatherer *g, sp_outlet outlet) {
  sp_vertex *source = sp_outlet_source(outlet).vertex;
  if (!sp_vertex_is(source, "TPUReplicatedInput")) return NULL;
  for (; outlet.vertex != source; outlet = sp_boundary_operand(outlet.vertex, outlet.index))
    wait_for_controls(g, outlet.vertex);
  release_from_cluster(g, source);
  int wanted = sp_vertex_bool(source, "is_packed") ? 1 : g->launch->replication.replicas;
  sp_spot spot = sp_spot_of(source, false);
  sp_spot_require(&spot, source->inputs.count == wanted, SP_INVALID_ARGUMENT,
                  "it has %d inputs, but its cluster needs %d", source->inputs.count, wanted);
  return source;
}

static edge *add_edge(gatherer *g, sp_outlet outlet) {
  sp_editor *editor = g->region->editor;
  int lanes = g->region->lanes;
  edge *fresh = SP_EDIT_NEW(editor, edge, 1);
  if (!fresh) return NULL;
  *fresh = (edge){.entry.values = SP_EDIT_NEW(editor, sp_outlet, lanes),
                  .replicated = find_replicated_input(g, outlet),
                  .is_handle = sp_outlet_type(outlet) == SP__DATA_TYPE__DT_RESOURCE,
                  .is_only_read = true};
  if (fresh->is_handle) fresh->variables = SP_EDIT_NEW(editor, sp_launch_variable *, lanes);
  if (editor->status) return NULL;
  for (int lane = 0; lane < lanes; lane++) {
    sp_outlet operand = fresh->replicated ? sp_boundary_operand(fresh->replicated, lane) : outlet;
    if (!lane || fresh->replicated) wait_for_operand(g, operand);
    fresh->entry.values[lane] = operand;
  }
  sp_outlet_map_put(&g->region->entries, outlet, fresh);
  if (fresh->is_handle) sp_outlet_map_put(&g->uses, outlet, &fresh->use);
  SP_EDIT_PUSH(editor, &g->edges, fresh);
  return fresh;
}

static void add_edges_of(gatherer *g, const sp_vertex *member) {
  wait_for_controls(g, member);
  for (int i = 0; i < member->inputs.count; i++) {
    sp_outlet input = member->inputs.items[i];
    if (sp_member_in(g->region, input.vertex)) continue;
    edge *found = sp_outlet_map_get(&g->region->entries, input);
    if (!found) found = add_edge(g, input);
    if (found) found->is_only_read &= sp_vertex_is(member, "ReadVariableOp");
  }
}

// ---- Variables ----

static void claim_variables(const gatherer *g, edge *e) {
  for (int lane = 0; e->is_handle && lane < g->region->lanes; lane++)
    e->variables[lane] = sp_launch_claim(g->launch, e->entry.values[lane], lane, &e->use);
}

// Tiles that are only read need no variable to hold the whole, which lets the graph be frozen.
static void hand_out_variables(const gatherer *g, edge *e) {
  if (!e->is_handle) return;
  e->entry.is_read = e->is_only_read;
  for (int lane = 0; lane < g->region->lanes; lane++)
    e->entry.is_read &=
        e->variables[lane]->tiling.axis_count && !e->variables[lane]->use.is_written;
  for (int lane = 0; lane < g->region->lanes; lane++)
    e->entry.values[lane] = e->entry.is_read
                                ? sp_launch_variable_value(g->launch, e->variables[lane])
                                : sp_launch_variable_handle(g->launch, e->variables[lane], lane);
}

// ---- padding_map ----

static int64_t index_of(const edge *e) {
  int64_t index = sp_vertex_int(e->replicated, "index");
  return index < 0 ? INT64_MAX : index;
}

static int by_index(const void *left, const void *right) {
  const edge *a = *(edge *const *)left, *b = *(edge *const *)right;
  if (index_of(a) != index_of(b)) return index_of(a) < index_of(b) ? -1 : 1;
  return a->replicated->id - b->replicated->id;
}

// It counts the per-replica inputs: by their `index` where it is set, then in the file's order.
static void apply_padding_map(gatherer *g, sp_vertex *metadata) {
  const Sp__AttrValue__ListValue *entries = sp_vertex_list(metadata, "padding_map");
  if (!entries->n_s) return;
  edge **inputs = g->edges.items;
  int count = 0;
  for (int i = 0; i < g->edges.count; i++)
    if (inputs[i]->replicated && !sp_vertex_bool(inputs[i]->replicated, "is_packed"))
      inputs[count++] = inputs[i];
  if (count) qsort((void *)inputs, (size_t)count, sizeof *inputs, by_index);
  sp_spot spot = {g->region->editor, metadata, g->region->start};
  for (size_t i = 0; i < entries->n_s; i++) {
    Sp__PaddingMap *map;
    if (!sp_spot_note(&spot,
                      sp_proto_decode(&sp__padding_map__descriptor, sp_proto_bytes(entries->s[i]),
                                      &spot.editor->arena, &map)))
      return;
    bool valid = map->arg_index >= 0 && map->arg_index < count && map->padding_arg_index >= 0 &&
                 map->padding_arg_index < count;
    sp_spot_require(&spot, valid, SP_INVALID_ARGUMENT,
                    "padding_map names inputs %d and %d, but the cluster has %d", map->arg_index,
                    map->padding_arg_index, count);
    for (int lane = 0; valid && lane < g->region->lanes; lane++) {
      sp_outlet *value = &inputs[map->arg_index]->entry.values[lane];
      *value = sp_spot_truncate(&spot, *value, sp_spot_int(&spot, map->shape_index),
                                inputs[map->padding_arg_index]->entry.values[lane]);
    }
  }
}

void sp_launch_gather_inputs(sp_launch *launch, const bool *follows_write) {
  sp_region *region = &launch->region;
  sp_editor *editor = region->editor;
  sp_vertex *metadata = launch->replication.metadata;
  gatherer g = {launch, region, follows_write};
  if (metadata) wait_for_controls(&g, metadata);
  for (int i = 0; i < region->members.count && !editor->status; i++)
    add_edges_of(&g, region->members.items[i]);
  if (launch->start->controls.count) region->start = launch->start;
  else launch->start->removed = true;

  sp_trace_variables(&launch->replication.unroller->summaries, region->members, &g.uses);
  for (int i = 0; i < g.edges.count && !editor->status; i++) claim_variables(&g, g.edges.items[i]);
  for (int i = 0; i < g.edges.count && !editor->status; i++)
    hand_out_variables(&g, g.edges.items[i]);
  if (metadata && !editor->status) apply_padding_map(&g, metadata);
}
