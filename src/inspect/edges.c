// The arguments and results of clusters: the edges that cross their borders.
#include "inspect/describer.h"

enum { LONGEST_DETOUR = 8 };

typedef struct {
  const sp_describer *describer;
  sp_notebook *book;
  sp_cluster_info *const *cluster_of;
  sp_map arguments, results; // By edge_key.
} borders;

typedef struct {
  const sp_cluster_info *cluster;
  int id, index;
} edge_key;

static sp_edge_info *find_edge(const sp_map *edges, const sp_cluster_info *cluster, sp_outlet at) {
  return sp_map_get(edges, &(edge_key){cluster, at.vertex->id, at.index}, sizeof(edge_key));
}

// NULL if it is known already.
static sp_edge_info *add_edge(borders *b, sp_map *edges, const sp_cluster_info *cluster,
                              sp_outlet at, sp_edge_list *list) {
  sp_edge_info *edge = find_edge(edges, cluster, at) ? NULL : SP_NOTE_NEW(b->book, sp_edge_info, 1);
  if (!edge) return NULL;
  edge->value = sp_trace_value(b->describer, at);
  sp_note_put(b->book, edges, &(edge_key){cluster, at.vertex->id, at.index}, sizeof(edge_key),
              edge);
  SP_NOTE_PUSH(b->book, list, edge);
  return edge;
}

// Looks back through `passers` for one of the `wanted` ops. NULL if there is none.
static const sp_vertex *look_back(const sp_vertex *at, const char *passers, const char *wanted) {
  for (int i = 0; i < LONGEST_DETOUR && at->inputs.count && sp_vertex_among(at, passers); i++)
    at = at->inputs.items[0].vertex;
  return sp_vertex_among(at, wanted) ? at : NULL;
}

static const char *kind_of_argument(sp_outlet source) {
  const sp_vertex *replicated =
      look_back(source.vertex, "Identity TPUPartitionedInput*", "TPUReplicatedInput");
  bool is_variable = sp_outlet_type(source) == SP__DATA_TYPE__DT_RESOURCE ||
                     sp_vertex_among(source.vertex, SP_VARIABLE_OPS);
  if (!replicated) return is_variable ? "variable" : "broadcast";
  if (sp_vertex_bool(replicated, "is_packed")) return is_variable ? "packed variable" : "broadcast";
  return is_variable ? "per-replica variable" : "per-replica";
}

static void add_argument(borders *b, sp_cluster_info *cluster, sp_outlet source) {
  sp_edge_info *edge = add_edge(b, &b->arguments, cluster, source, &cluster->arguments);
  if (!edge) return;
  edge->kind = kind_of_argument(source);
  const sp_vertex *partition =
      look_back(source.vertex, "Identity TPUReplicatedInput", "TPUPartitionedInput*");
  if (partition) edge->sharding = sp_read_sharding(b->book, partition, cluster->cores_per_replica);
}

static void add_result(borders *b, sp_cluster_info *cluster, sp_outlet source,
                       const sp_vertex *user) {
  sp_edge_info *edge = add_edge(b, &b->results, cluster, source, &cluster->results);
  if (!edge) return;
  bool is_replicated = sp_vertex_is(user, "TPUReplicatedOutput");
  edge->kind = is_replicated ? "per-replica" : "replica 0";
  edge->value.name = user->name;
  const sp_vertex *annotation = look_back(source.vertex, "Identity", "XlaSharding");
  if (annotation)
    edge->sharding = sp_read_sharding(b->book, annotation, cluster->cores_per_replica);
}

// An annotation on an argument's use, or a partitioned output, says how an edge is cut.
static void apply_sharding(borders *b, const sp_vertex *vertex) {
  bool is_argument = sp_vertex_is(vertex, "XlaSharding");
  const char *passers =
      is_argument ? "Identity ReadVariableOp Cast" : "Identity TPUReplicatedOutput";
  const sp_vertex *at = vertex;
  for (int i = 0; i < LONGEST_DETOUR && at->inputs.count; i++) {
    sp_outlet source = at->inputs.items[0];
    const sp_cluster_info *cluster = b->cluster_of[is_argument ? vertex->id : source.vertex->id];
    sp_edge_info *edge = find_edge(is_argument ? &b->arguments : &b->results, cluster, source);
    if (edge && !edge->sharding.kind)
      edge->sharding = sp_read_sharding(b->book, vertex, cluster->cores_per_replica);
    if (edge || !sp_vertex_among(source.vertex, passers)) return;
    at = source.vertex;
  }
}

void sp_describe_edges(const sp_describer *s, const sp_body *body,
                       sp_cluster_info *const *cluster_of) {
  borders b = {s, s->book, cluster_of};
  for (int id = 0; id < body->vertices.count; id++) {
    const sp_vertex *vertex = body->vertices.items[id];
    for (int i = 0; i < vertex->inputs.count; i++) {
      sp_outlet source = vertex->inputs.items[i];
      sp_cluster_info *from = cluster_of[source.vertex->id], *to = cluster_of[id];
      if (to && to != from) add_argument(&b, to, source);
      if (from && to != from) add_result(&b, from, source, vertex);
    }
  }
  for (int id = 0; id < body->vertices.count; id++)
    if (sp_vertex_among(body->vertices.items[id], "XlaSharding TPUPartitionedOutput*"))
      apply_sharding(&b, body->vertices.items[id]);
}
