// TPU clusters: where they run, and what they hold.
#include <string.h>

#include "base/numbers.h"
#include "graph/signature.h"
#include "import/importer.h"
#include "inspect/describer.h"
#include "rewrite/placement.h"

// ---- Placement ----

static void find_hosts(sp_notebook *book, sp_bytes topology, sp_cluster_info *cluster) {
  sp_task_cores tasks;
  if (sp_note_status(book, sp_read_task_cores(topology, &book->arena, &tasks))) return;
  cluster->hosts = tasks.count;
  int count = cluster->replicas * cluster->cores_per_replica;
  int64_t *hosts = cluster->cores ? SP_NOTE_NEW(book, int64_t, count) : NULL;
  if (!hosts) return;
  sp_map places = {0};
  for (int i = 0; i < tasks.count * tasks.cores_each; i++)
    sp_note_put(book, &places, &tasks.ids[i], sizeof(int64_t), (void *)&tasks.ids[i]);
  for (int i = 0; i < count; i++) {
    const int64_t *place = sp_map_get(&places, &cluster->cores[i], sizeof(int64_t));
    hosts[i] = place ? (place - tasks.ids) / tasks.cores_each : 0;
  }
  cluster->host_of_core = hosts;
}

static sp_status *read_metadata(sp_notebook *book, const sp_vertex *vertex,
                                sp_cluster_info *cluster) {
  cluster->soft_placement = sp_vertex_bool(vertex, "allow_soft_placement");
  sp_node metadata = {.signature = sp_find_op_signature("TPUReplicateMetadata")};
  sp_placement placement = {1, 1};
  sp_status *status =
      sp_import_attrs(&(sp_importer){.arena = &book->arena}, vertex->origin, &metadata);
  if (!status) status = sp_read_placement(&metadata, &book->arena, &placement);
  // The counts are set even if the assignment is wrong.
  cluster->replicas = placement.replica_count;
  cluster->cores_per_replica = placement.cores_per_replica;
  cluster->spmd = placement.asks_for_spmd;
  if (status) return sp_annotate(status, "node '%s'", vertex->name);

  int count = cluster->replicas * cluster->cores_per_replica;
  int64_t *cores = placement.core_ids ? SP_NOTE_NEW(book, int64_t, count) : NULL;
  for (int i = 0; cores && i < count; i++) cores[i] = placement.core_ids[i];
  cluster->cores = cores;
  if (placement.system_cores) find_hosts(book, sp_vertex_bytes(vertex, "topology"), cluster);
  return NULL;
}

// ---- Contents ----

// A function as clusters see it. Many may call it, so its ordinary nodes are read only once.
typedef struct {
  sp_vertices notable;
  const sp_cluster_info *last_caller;
} interior;

static bool is_marked_outside(const sp_vertex *vertex) {
  return sp_vertex_attr(vertex, "_xla_outside_compilation");
}

static bool runs_outside(const sp_describer *s, const sp_vertex *vertex, bool soft_placement) {
  sp_dtype output = sp_outlet_type((sp_outlet){(sp_vertex *)vertex, 0}) == SP__DATA_TYPE__DT_STRING
                        ? SP_STRING
                        : SP_NO_DTYPE;
  sp_node node = {
      .op = sp_map_get_name(s->ops, vertex->op), .output_count = 1, .output_types = &output};
  return is_marked_outside(vertex) || sp_runs_outside(&node, false, soft_placement);
}

// The rewrites remove these before anything is lowered.
static bool lacks_lowering(const sp_describer *s, const sp_vertex *vertex) {
  const sp_op *op = sp_map_get_name(s->ops, vertex->op);
  return op && op->run && !op->lower &&
         !sp_vertex_among(vertex, "_Arg _TPUReplicate TPUReplicateMetadata Switch Merge Enter Exit "
                                  "NextIteration LoopCond ControlTrigger");
}

static bool is_notable(const sp_describer *s, const sp_vertex *vertex) {
  return runs_outside(s, vertex, true) || sp_vertex_functions(vertex).count ||
         sp_vertex_among(vertex, SP_COLLECTIVE_OPS " " SP_TRANSFER_OPS);
}

static interior *interior_of(sp_describer *s, const sp_body *function) {
  interior *inside = sp_map_get_name(&s->interiors, function->name);
  if (inside) return inside;
  inside = SP_NOTE_NEW(s->book, interior, 1);
  if (!inside) return NULL;
  for (int i = 0; i < function->vertices.count; i++) {
    sp_vertex *vertex = function->vertices.items[i];
    if (vertex->origin && is_notable(s, vertex)) SP_NOTE_PUSH(s->book, &inside->notable, vertex);
  }
  sp_note_put(s->book, &s->interiors, function->name, strlen(function->name), inside);
  return inside;
}

static void add_callees(sp_describer *s, const sp_vertex *vertex, sp_cluster_info *cluster,
                        sp_vertices *pending) {
  sp_bodies callees = sp_vertex_functions(vertex);
  for (int i = 0; i < callees.count; i++) {
    interior *inside = interior_of(s, callees.items[i]);
    if (!inside || inside->last_caller == cluster) continue;
    inside->last_caller = cluster;
    cluster->node_count += callees.items[i]->vertices.count - callees.items[i]->arguments.count;
    for (int k = 0; k < inside->notable.count; k++)
      SP_NOTE_PUSH(s->book, pending, inside->notable.items[k]);
  }
}

// `pending` starts with the cluster's own nodes.
static void read_contents(sp_describer *s, sp_cluster_info *cluster, sp_vertices *pending) {
  cluster->node_count = pending->count;
  for (int i = 0; i < pending->count; i++) {
    const sp_vertex *vertex = pending->items[i];
    sp_tally *tally;
    if (sp_vertex_among(vertex, SP_TRANSFER_OPS)) {
      sp_count_transfer(s, &cluster->transfers, vertex);
      continue;
    }
    if (runs_outside(s, vertex, cluster->soft_placement)) {
      const char *why = is_marked_outside(vertex)        ? "marked"
                        : runs_outside(s, vertex, false) ? "host op"
                                                         : "soft placement";
      if ((tally = sp_count_node(s->book, &cluster->outside, vertex, why))) tally->note = why;
      continue;
    }
    if (lacks_lowering(s, vertex) &&
        (tally = sp_count_node(s->book, &s->part->unsupported, vertex, NULL)))
      tally->note =
          "it runs only on the host; move it out of the cluster, or use outside compilation";
    sp_count_collective(s->book, &cluster->collectives, vertex);
    add_callees(s, vertex, cluster, pending);
  }
}

// ---- Finding them ----

typedef struct {
  sp_cluster_info info;
  sp_vertices members;
} draft;

static void place(sp_notebook *book, draft *d) {
  const sp_vertex *metadata = NULL;
  for (int i = 0; i < d->members.count; i++) {
    const sp_vertex *vertex = d->members.items[i];
    if (!sp_vertex_among(vertex, "TPUReplicateMetadata _TPUReplicate")) continue;
    if (!metadata) d->info.problem = sp_note_status(book, read_metadata(book, vertex, &d->info));
    else if (!d->info.problem)
      d->info.problem = sp_note_format(book, "it has two TPUReplicateMetadata nodes, '%s' and '%s'",
                                       metadata->name, vertex->name);
    metadata = vertex;
  }
  if (metadata || !d->members.count) return;
  // A node that names only the device type is a cluster of one replica.
  const sp_vertex *first = d->members.items[0];
  if (sp_vertex_attr(first, "_tpu_replicate") || sp_vertex_attr(first, "_replication_info"))
    d->info.problem = sp_note_format(
        book, "node '%s' is marked for it, but it has no TPUReplicateMetadata", first->name);
}

static void find_clusters(sp_describer *s, const sp_body *body) {
  sp_cluster_info **cluster_of = SP_NOTE_NEW(s->book, sp_cluster_info *, body->vertices.count);
  SP_VECTOR(draft *) drafts = {0};
  sp_map by_name = {0};
  for (int id = 0; cluster_of && id < body->vertices.count; id++) {
    sp_bytes mark = sp_cluster_mark(body->vertices.items[id]);
    if (!mark.size) continue;
    draft *d = sp_map_get(&by_name, mark.data, mark.size);
    if (!d) {
      if (!(d = SP_NOTE_NEW(s->book, draft, 1))) return;
      d->info = (sp_cluster_info){sp_note_format(s->book, "%.*s", (int)mark.size, mark.data),
                                  body->name, .replicas = 1, .cores_per_replica = 1, .hosts = 1};
      sp_note_put(s->book, &by_name, mark.data, mark.size, d);
      SP_NOTE_PUSH(s->book, &drafts, d);
    }
    cluster_of[id] = &d->info;
    SP_NOTE_PUSH(s->book, &d->members, body->vertices.items[id]);
  }
  for (int i = 0; i < drafts.count; i++) {
    place(s->book, drafts.items[i]);
    read_contents(s, &drafts.items[i]->info, &drafts.items[i]->members);
    SP_NOTE_PUSH(s->book, &s->part->clusters, &drafts.items[i]->info);
  }
  if (drafts.count) sp_describe_edges(s, body, cluster_of);
}

void sp_describe_clusters(sp_describer *s) {
  // Marks mean nothing in a function that a cluster calls.
  for (int i = 0; i < s->bodies.count; i++)
    if (!i || !sp_map_get_name(&s->interiors, s->bodies.items[i]->name))
      find_clusters(s, s->bodies.items[i]);
}
