// The edges into and out of clusters, and the boundary ops that they pass through.
#include <string.h>

#include "check/structure/survey.h"
#include "rewrite/boundary.h"

static const sp_rule replica_count = {
    "replica-count", SP_SEVERITY_ERROR, true,
    "give the op one tensor for each replica, or exactly one if it is packed"};
static const sp_rule partition_count = {
    "partition-count", SP_SEVERITY_ERROR, true,
    "cut the tensor into num_cores_per_replica parts, as its sharding says"};
static const sp_rule uneven_replicas = {
    "uneven-replicas", SP_SEVERITY_ERROR, true,
    "partition, pack and shard the tensor in the same way for every replica"};
static const sp_rule stray_boundary = {
    "stray-boundary", SP_SEVERITY_ERROR, true,
    "connect each boundary op directly to the nodes of one cluster that has its metadata"};
static const sp_rule cluster_edge = {
    "cluster-edge", SP_SEVERITY_ERROR, true,
    "return the value from the first cluster and pass it to the second, or merge the two"};
static const sp_rule leaked_value = {
    "leaked-value", SP_SEVERITY_WARNING, true,
    "return the value from the replicated function, instead of keeping it in a Python variable"};

typedef struct {
  sp_outlet source;            // For a host identity: where its value comes from.
  const marked_cluster *owner; // For an input boundary: the first cluster that takes it.
  bool is_used;
  // For a TPUReplicatedOutput: which of its outputs are partitioned, by index.
  sp_map partitioned;
  int partitioned_count;
} node_facts;

typedef struct {
  const survey *survey;
  sp_findings *findings;
  sp_editor *editor;
  node_facts *facts; // By node id.
} edge_check;

static const marked_cluster *cluster_of(const edge_check *c, const sp_vertex *vertex) {
  return c->survey->cluster_of[vertex->id];
}

static bool is_packed(const sp_vertex *vertex) { return sp_vertex_bool(vertex, "is_packed"); }

// Old graphs leave the identities at a cluster's edge unmarked.
static bool is_host_identity(const edge_check *c, const sp_vertex *vertex) {
  return !cluster_of(c, vertex) && vertex->inputs.count == 1 && sp_vertex_is(vertex, "Identity");
}

// Looks back through host identities, walking each chain of them once. A ring of them ends
// anywhere.
static sp_outlet source_of(const edge_check *c, sp_outlet outlet) {
  sp_outlet end = outlet;
  int steps = 0;
  for (; is_host_identity(c, end.vertex) && !c->facts[end.vertex->id].source.vertex; steps++) {
    c->facts[end.vertex->id].source = end;
    end = end.vertex->inputs.items[0];
  }
  if (is_host_identity(c, end.vertex)) end = c->facts[end.vertex->id].source;
  for (; steps--; outlet = outlet.vertex->inputs.items[0]) c->facts[outlet.vertex->id].source = end;
  return end;
}

static const sp_vertex *operand(const edge_check *c, const sp_vertex *vertex, int index) {
  return source_of(c, vertex->inputs.items[index]).vertex;
}

// ---- Counts ----

// `cluster` may be NULL.
static void check_partitions(const edge_check *c, const sp_vertex *vertex,
                             const marked_cluster *cluster) {
  const sp_node *node = sp_view_as_node(vertex);
  if (!node) return;
  int cores = cluster ? cluster->placement.cores_per_replica : 0;
  sp_tiling tiling;
  sp_find_status(c->findings, &partition_count, place_of(vertex, cluster),
                 cores ? sp_fit_partitioning(node, cores, &c->editor->arena, &tiling)
                       : sp_tiling_of_node(node, &tiling));
}

static void check_replicas(const edge_check *c, const sp_vertex *vertex,
                           const marked_cluster *cluster) {
  const sp_node *node = sp_view_as_node(vertex);
  if (node && cluster->placement.replica_count)
    sp_find_status(c->findings, &replica_count, place_of(vertex, cluster),
                   sp_fit_replication(node, cluster->placement.replica_count));
}

// ---- Inputs ----

// The two kinds of input boundary nest either way round, so `depth` is at most 2.
static void claim_input(const edge_check *c, const sp_vertex *vertex, const marked_cluster *cluster,
                        int depth) {
  const marked_cluster **owner = &c->facts[vertex->id].owner;
  if (*owner && *owner != cluster && is_replicated_input(vertex))
    sp_find(c->findings, &stray_boundary, place_of(vertex, cluster),
            "it feeds both cluster '%s' and cluster '%s'", (*owner)->name, cluster->name);
  if (*owner) return;
  *owner = cluster;
  if (is_replicated_input(vertex)) check_replicas(c, vertex, cluster);
  for (int i = 0; depth < 2 && i < vertex->inputs.count; i++)
    if (is_input_boundary(operand(c, vertex, i)))
      claim_input(c, operand(c, vertex, i), cluster, depth + 1);
}

static bool same_parts(const sp_vertex *a, const sp_vertex *b) {
  const Sp__AttrValue__ListValue *x = sp_vertex_list(a, "partition_dims"),
                                 *y = sp_vertex_list(b, "partition_dims");
  return sp_vertex_int(a, "partition_dim") == sp_vertex_int(b, "partition_dim") &&
         x->n_i == y->n_i && (!x->n_i || !memcmp(x->i, y->i, x->n_i * sizeof *x->i));
}

// What differs between two replicas' operands, or NULL.
static const char *difference(const sp_vertex *a, const sp_vertex *b) {
  if (is_partitioned_input(a) != is_partitioned_input(b)) return "whether they are partitioned";
  if (a == b || !is_partitioned_input(a)) return NULL;
  if (is_packed(a) != is_packed(b)) return "is_packed";
  if (!same_parts(a, b)) return "the axes that they cut";
  if (a->inputs.count != b->inputs.count) return "their numbers of inputs";
  bool same =
      sp_bytes_equal(sp_vertex_bytes(a, "_XlaSharding"), sp_vertex_bytes(b, "_XlaSharding"));
  return same ? NULL : "_XlaSharding";
}

static void check_replicas_agree(const edge_check *c, const sp_vertex *replicated) {
  for (int i = 1; i < replicated->inputs.count; i++) {
    const sp_vertex *first = operand(c, replicated, 0), *other = operand(c, replicated, i);
    const char *what = difference(first, other);
    if (!what) continue;
    sp_find(c->findings, &uneven_replicas, place_of(replicated, c->facts[replicated->id].owner),
            "the inputs of replicas 0 and %d, '%s' and '%s', differ in %s", i, first->name,
            other->name, what);
    return;
  }
}

// The bridge turns these inside out before it forms clusters, so it needs the number of cores even
// where no cluster takes the result.
static void check_unclaimed_partitions(const edge_check *c, const sp_vertex *replicated) {
  const survey *s = c->survey;
  for (int i = 0; i < replicated->inputs.count; i++) {
    const sp_vertex *partitioned = operand(c, replicated, i);
    if (!is_partitioned_input(partitioned) || c->facts[partitioned->id].owner) continue;
    if (s->clusters.count == 1) c->facts[partitioned->id].owner = s->clusters.items[0];
    if (!s->clusters.count && is_packed(partitioned))
      sp_find(c->findings, &stray_boundary, place_of(partitioned, NULL),
              "it is packed, but no TPUReplicateMetadata says for how many cores");
  }
}

// ---- Outputs ----

static void note_partitioned(const edge_check *c, sp_outlet output) {
  node_facts *facts = &c->facts[output.vertex->id];
  if (sp_map_get(&facts->partitioned, &output.index, sizeof output.index)) return;
  int *key = sp_arena_copy(&c->editor->arena, &output.index, 1, sizeof *key);
  if (!key || !sp_map_put(&facts->partitioned, &c->editor->arena, key, sizeof *key, key))
    sp_editor_note(c->editor, sp_out_of_memory());
  facts->partitioned_count++;
}

static void check_partitioned_output(const edge_check *c, const sp_vertex *vertex) {
  sp_outlet source = source_of(c, vertex->inputs.items[0]);
  if (is_replicated_output(source.vertex) && source.vertex->inputs.count) {
    note_partitioned(c, source);
    source = source_of(c, source.vertex->inputs.items[0]);
  }
  check_partitions(c, vertex, cluster_of(c, source.vertex));
}

static void check_replicated_output(const edge_check *c, const sp_vertex *vertex) {
  const sp_vertex *source = operand(c, vertex, 0);
  const marked_cluster *cluster = cluster_of(c, source);
  const node_facts *facts = &c->facts[vertex->id];
  sp_place place = place_of(vertex, cluster);
  int count = sp_vertex_output_count(vertex);
  int replicas = cluster ? cluster->placement.replica_count : 0;
  if (replicas && count != replicas)
    sp_find(c->findings, &replica_count, place,
            "it has %d outputs, but its cluster has %d replicas", count, replicas);
  if (!cluster && count > 1 && facts->is_used && !is_input_boundary(source))
    sp_find(c->findings, &stray_boundary, place, "its input '%s' is in no cluster", source->name);
  if (facts->partitioned_count && facts->partitioned_count < count)
    sp_find(c->findings, &uneven_replicas, place,
            "it is partitioned for %d of its %d replicas, but must be for all or none",
            facts->partitioned_count, count);
}

// ---- Edges that pass no boundary op ----

static bool is_replicated(const marked_cluster *cluster) {
  return cluster->placement.replica_count > 1;
}

static void check_edge(const edge_check *c, const sp_vertex *source, const sp_vertex *user) {
  const marked_cluster *from = cluster_of(c, source), *to = cluster_of(c, user);
  if (to && is_input_boundary(source)) {
    claim_input(c, source, to, 1);
  } else if (is_replicated_input(source)) {
    if (source->inputs.count > 1 && !is_input_boundary(user) && !is_output_boundary(user))
      sp_find(c->findings, &stray_boundary, place_of(user, NULL),
              "it is in no cluster, but reads the TPUReplicatedInput '%s'", source->name);
  } else if (!from || from == to || sp_vertex_is(source, "Const")) {
    return; // The bridge copies a constant to where it is used.
  } else if (to && (is_replicated(from) || is_replicated(to))) {
    sp_find(c->findings, &cluster_edge, place_of(user, to),
            "it is in cluster '%s', but reads '%s' of cluster '%s'", to->name, source->name,
            from->name);
  } else if (is_replicated(from) && !is_output_boundary(user)) {
    sp_find(c->findings, &leaked_value, place_of(user, NULL),
            "it reads '%s' of cluster '%s' with no TPUReplicatedOutput, which one of TensorFlow's "
            "bridges refuses and the other takes for replica 0's value",
            source->name, from->name);
  }
}

static void check_inputs_of(const edge_check *c, const sp_vertex *user) {
  for (int i = 0; i < user->inputs.count; i++) {
    c->facts[user->inputs.items[i].vertex->id].is_used = true;
    if (!is_host_identity(c, user)) check_edge(c, operand(c, user, i), user);
  }
}

void sp_check_cluster_edges(const survey *s) {
  const sp_body *body = s->body;
  int count = body->vertices.count;
  edge_check c = {s, s->findings, body->editor, SP_EDIT_NEW(body->editor, node_facts, count)};
  if (!c.facts) return;
  for (int i = 0; i < body->results.count; i++)
    c.facts[body->results.items[i].value.vertex->id].is_used = true;
  for (int i = 0; i < count; i++) check_inputs_of(&c, body->vertices.items[i]);

  for (int i = 0; i < count; i++) {
    const sp_vertex *vertex = body->vertices.items[i];
    if (is_partitioned_output(vertex) && vertex->inputs.count) check_partitioned_output(&c, vertex);
    if (!is_replicated_input(vertex)) continue;
    check_replicas_agree(&c, vertex);
    check_unclaimed_partitions(&c, vertex);
  }
  for (int i = 0; i < count; i++) {
    const sp_vertex *vertex = body->vertices.items[i];
    if (is_partitioned_input(vertex)) check_partitions(&c, vertex, c.facts[i].owner);
    if (is_replicated_output(vertex) && vertex->inputs.count) check_replicated_output(&c, vertex);
  }
}
