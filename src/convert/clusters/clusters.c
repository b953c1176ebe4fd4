// Finds the clusters of each body, and puts their replicas in the place of each.
#include "base/numbers.h"
#include "convert/clusters/boundary.h"
#include "convert/clusters/launch.h"
#include "convert/passes.h"
#include "graph/cluster.h"
#include "graph/op_families.h"

typedef struct host {
  sp_unroller *unroller;
  sp_roster roster;
  sp_vertices sorted;
  sp_map launches_by_name;
  SP_VECTOR(sp_launch *) launches;
} host;

// ---- Sorting nodes into clusters ----

static bool is_named_member(const sp_vertex *vertex) {
  return sp_vertex_bytes(vertex, "_tpu_replicate").size ||
         sp_vertex_bytes(vertex, "_replication_info").size;
}

// Boundary ops lie outside their cluster, even when they carry its name.
static const char *cluster_name_of(const sp_vertex *vertex) {
  if (sp_is_boundary(vertex) || sp_vertex_is(vertex, SP_ARGUMENT_OP)) return NULL;
  if (sp_vertex_bytes(vertex, "_tpu_replicate").size)
    return sp_vertex_string(vertex, "_tpu_replicate");
  if (!sp_bytes_equal(sp_vertex_bytes(vertex, "_xla_compile_device_type"), sp_bytes_of("TPU")))
    return NULL;
  return is_named_member(vertex) ? sp_vertex_string(vertex, "_replication_info") : vertex->name;
}

static sp_launch *find_launch(host *h, const char *name) {
  sp_editor *editor = h->unroller->editor;
  sp_launch *launch = sp_map_get_name(&h->launches_by_name, name);
  if (launch) return launch;
  launch = SP_EDIT_NEW(editor, sp_launch, 1);
  if (!launch) return NULL;
  launch->name = name;
  launch->replication = (sp_replication){h->unroller, .replicas = 1, .cores = 1};
  launch->region = (sp_region){editor, &launch->replication, &h->roster, .lanes = 1};
  SP_EDIT_PUSH(editor, &h->launches, launch);
  if (!sp_map_put_name(&h->launches_by_name, &editor->arena, name, launch))
    sp_editor_note(editor, sp_out_of_memory());
  return launch;
}

static void adopt_metadata(const host *h, sp_launch *launch, sp_vertex *metadata) {
  sp_spot spot = sp_spot_of(metadata, false);
  const Sp__AttrValue__ListValue *shape = sp_vertex_list(metadata, "computation_shape");
  int64_t replicas = sp_vertex_int(metadata, "num_replicas");
  int64_t cores = shape->n_i ? 1 : sp_vertex_int(metadata, "num_cores_per_replica");
  for (size_t i = 0; i < shape->n_i; i++)
    cores = sp_saturating_mul(cores, sp_max_i64(shape->i[i], 0));
  if (!sp_spot_require(&spot, !launch->replication.metadata, SP_INVALID_ARGUMENT,
                       "cluster '%s' already has a TPUReplicateMetadata", launch->name) ||
      !sp_spot_require(
          &spot, replicas > 0 && cores > 0 && sp_saturating_mul(replicas, cores) <= SP_MAX_CORES,
          SP_INVALID_ARGUMENT,
          "its replicas and cores must be positive, with at most %d cores in all", SP_MAX_CORES))
    return;
  launch->region.lanes = (int)replicas;
  launch->replication = (sp_replication){h->unroller, metadata, (int)replicas, (int)cores};
}

// The gradient of a TensorFlow 1 loop leaves its triggers unmarked.
static void adopt_trigger(const host *h, sp_vertex *trigger) {
  for (int i = 0; i < trigger->controls.count; i++) {
    sp_region *region = h->roster.members[trigger->controls.items[i]->id].region;
    if (!region) continue;
    sp_region_enrol(region, trigger);
    return;
  }
}

// The nodes of a function that a cluster calls may carry its name, though its metadata is not
// there.
static void find_members(host *h) {
  sp_editor *editor = h->unroller->editor;
  for (int i = 0; i < h->sorted.count && !editor->status; i++) {
    sp_vertex *vertex = h->sorted.items[i];
    const char *name =
        sp_vertex_is(vertex, "TPUReplicateMetadata") ? cluster_name_of(vertex) : NULL;
    sp_launch *launch = name ? find_launch(h, name) : NULL;
    if (launch) adopt_metadata(h, launch, vertex);
  }
  for (int i = 0; i < h->sorted.count && !editor->status; i++) {
    sp_spot spot = sp_spot_of(h->sorted.items[i], false);
    const char *name = cluster_name_of(spot.vertex);
    if (!name && sp_vertex_is(spot.vertex, "ControlTrigger")) adopt_trigger(h, spot.vertex);
    if (!name || sp_vertex_is(spot.vertex, "TPUReplicateMetadata")) continue;
    sp_launch *launch = is_named_member(spot.vertex) ? sp_map_get_name(&h->launches_by_name, name)
                                                     : find_launch(h, name);
    if (launch) sp_region_enrol(&launch->region, spot.vertex);
    else
      sp_spot_require(&spot, h->roster.body->name, SP_INVALID_ARGUMENT,
                      "its cluster '%s' has no TPUReplicateMetadata", name);
  }
}

// ---- What waits for what ----

// A region is the first field of its launch.
static sp_launch *launch_of(const host *h, const sp_vertex *vertex) {
  return vertex->id < h->roster.count ? (sp_launch *)h->roster.members[vertex->id].region : NULL;
}

static sp_vertex *add_marker(const sp_launch *launch, const char *name) {
  const sp_region *region = &launch->region;
  const sp_vertex *metadata = launch->replication.metadata;
  sp_spot spot = sp_spot_of(metadata ? (sp_vertex *)metadata : region->members.items[0], false);
  return sp_body_add(region->roster->body,
                     sp_editor_format(spot.editor, "%s/%s", spot.vertex->name, name), "NoOp");
}

static void add_markers(sp_launch *launch) {
  const sp_region *region = &launch->region;
  launch->start = add_marker(launch, "start");
  for (int i = 0; i < region->members.count && !launch->end; i++)
    if (sp_member_in(region, region->members.items[i])->traits & SP_TRAIT_STATE)
      launch->end = add_marker(launch, "end");
}

static void wait_for_end(const host *h, sp_vertex *user, const sp_vertex *source) {
  const sp_launch *launch = launch_of(h, source);
  if (launch && launch->end && launch != launch_of(h, user))
    sp_vertex_add_control(user, launch->end);
}

static void finish_before_return(const host *h, const sp_vertex *source, sp_map *listed) {
  sp_launch *launch = launch_of(h, source);
  if (!launch || !launch->end || sp_outlet_map_get(listed, (sp_outlet){launch->end})) return;
  sp_outlet_map_put(listed, (sp_outlet){launch->end}, launch);
  SP_EDIT_PUSH(h->unroller->editor, &h->roster.body->control_results, launch->end);
}

// Whatever follows one node of a cluster follows them all.
static void order_successors(const host *h) {
  for (int i = 0; i < h->sorted.count; i++) {
    sp_vertex *vertex = h->sorted.items[i];
    bool is_input = sp_vertex_is(vertex, "TPUReplicatedInput") || sp_joins_partitions(vertex);
    for (int j = 0, count = vertex->controls.count; !is_input && j < count; j++)
      wait_for_end(h, vertex, vertex->controls.items[j]);
    for (int j = 0; j < vertex->inputs.count; j++)
      wait_for_end(h, vertex, vertex->inputs.items[j].vertex);
  }
  const sp_body *body = h->roster.body;
  sp_map listed = {0};
  for (int i = 0, count = body->control_results.count; i < count; i++)
    finish_before_return(h, body->control_results.items[i], &listed);
  for (int i = 0; i < body->results.count; i++)
    finish_before_return(h, body->results.items[i].value.vertex, &listed);
}

static bool *find_followers_of_writes(const host *h) {
  bool *follows = SP_EDIT_NEW(h->unroller->editor, bool, h->roster.count);
  for (int i = 0; follows && i < h->sorted.count; i++) {
    const sp_vertex *vertex = h->sorted.items[i];
    bool found = sp_traits_of(&h->unroller->summaries, vertex) & SP_TRAIT_WRITES;
    for (int j = 0; j < vertex->inputs.count; j++)
      found |= follows[vertex->inputs.items[j].vertex->id];
    for (int j = 0; j < vertex->controls.count; j++)
      found |= follows[vertex->controls.items[j]->id];
    follows[vertex->id] = found;
  }
  return follows;
}

static void complete_end(sp_launch *launch) {
  const sp_region *region = &launch->region;
  bool writes_parts = false;
  for (int i = 0; i < launch->variables.count; i++)
    writes_parts |= launch->variables.items[i]->tiling.piece_count > 1;
  sp_vertex *finished = writes_parts ? add_marker(launch, "finished") : launch->end;
  for (int i = 0; i < region->members.count; i++) {
    const sp_member *member = sp_member_in(region, region->members.items[i]);
    for (int j = 0; member->is_awaited && j < sp_copy_count(member); j++)
      sp_vertex_add_control(finished, member->copies[j]);
  }
  if (region->start) sp_vertex_add_control(finished, region->start);
  if (!writes_parts) return;
  sp_vertex_add_control(launch->end, finished);
  sp_launch_write_back(launch, finished);
}

// ---- The edges out of a cluster ----

static void forward_output(const host *h, sp_vertex *output) {
  sp_outlet source = output->inputs.items[0];
  while (!launch_of(h, source.vertex) && sp_vertex_is(source.vertex, "Identity") &&
         source.vertex->inputs.count)
    source = source.vertex->inputs.items[0];
  const sp_launch *launch = launch_of(h, source.vertex);
  if (!launch) return;
  sp_spot spot = sp_spot_of(output, false);
  int replicas = launch->replication.replicas;
  sp_outlet *values = SP_EDIT_NEW(spot.editor, sp_outlet, replicas);
  if (!sp_spot_require(&spot, sp_vertex_int(output, "num_replicas") == replicas,
                       SP_INVALID_ARGUMENT, "num_replicas must be the %d of cluster '%s'", replicas,
                       launch->name))
    return;
  values[0] = output->inputs.items[0];
  for (int i = 1; i < replicas; i++) values[i] = sp_region_value(&launch->region, source, i, 0);
  sp_spot_finish(&spot, values, replicas);
}

// ---- Bodies ----

static void unroll_clusters(host *h) {
  sp_editor *editor = h->unroller->editor;
  find_members(h);
  if (!h->launches.count || editor->status) return;
  const bool *follows_write = find_followers_of_writes(h);
  for (int i = 0; i < h->launches.count && !editor->status; i++) add_markers(h->launches.items[i]);
  if (!editor->status) order_successors(h);
  for (int i = 0; i < h->launches.count && !editor->status; i++)
    sp_launch_gather_inputs(h->launches.items[i], follows_write);
  for (int i = 0; i < h->launches.count && !editor->status; i++) {
    sp_launch *launch = h->launches.items[i];
    sp_region_replicate(&launch->region);
    if (launch->end && !editor->status) complete_end(launch);
    if (launch->replication.metadata) sp_vertex_forward(launch->replication.metadata, NULL, 0);
  }
  for (int i = 0; i < h->sorted.count && !editor->status; i++)
    if (sp_vertex_is(h->sorted.items[i], "TPUReplicatedOutput"))
      forward_output(h, h->sorted.items[i]);
}

static bool has_clusters(const sp_body *body) {
  for (int i = 0; i < body->vertices.count; i++) {
    const sp_vertex *vertex = body->vertices.items[i];
    if (sp_is_boundary(vertex) || cluster_name_of(vertex) || sp_vertex_is(vertex, "_TPUReplicate"))
      return true;
  }
  return false;
}

static bool comes_first(const sp_vertex *source, const bool *done) {
  return done[source->id] || sp_vertex_among(source, SP_NEXT_ITERATION_OPS);
}

static void refuse_cycles(sp_body *body) {
  sp_vertices sorted = sp_body_sorted(body);
  bool *done = SP_EDIT_NEW(body->editor, bool, body->vertices.count);
  for (int i = 0; i < sorted.count && !body->editor->status; i++) {
    sp_spot spot = sp_spot_of(sorted.items[i], false);
    const sp_vertex *vertex = spot.vertex;
    bool is_ready = true;
    for (int j = 0; j < vertex->inputs.count; j++)
      is_ready &= comes_first(vertex->inputs.items[j].vertex, done);
    for (int j = 0; j < vertex->controls.count; j++)
      is_ready &= comes_first(vertex->controls.items[j], done);
    sp_spot_require(&spot, is_ready, SP_INVALID_ARGUMENT,
                    "it is on a cycle; if a cluster waits for a host node that waits for the "
                    "cluster, move that node into tf.tpu.outside_compilation");
    done[vertex->id] = true;
  }
}

static void convert_body(sp_unroller *unroller, sp_body *body) {
  if (!has_clusters(body)) return;
  host h = {unroller};
  sp_normalise_boundaries(body);
  h.sorted = sp_body_sorted(body);
  if (!sp_roster_open(body, &h.roster)) return;
  unroll_clusters(&h);
  sp_remove_boundaries(body);
  sp_body_sweep(body);
  if (h.launches.count) refuse_cycles(body);
}

sp_status *sp_convert_clusters(sp_conversion *conversion) {
  sp_editor *editor = conversion->editor;
  sp_unroller unroller = {editor, .summaries.editor = editor};
  for (int i = 0, count = 1 + editor->functions.count; i < count && !editor->status; i++)
    convert_body(&unroller, sp_editor_body(editor, i));
  return sp_editor_check(editor);
}
