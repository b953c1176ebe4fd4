// What the rules on structure share: which nodes make up which cluster.
#pragma once

#include "check/findings.h"
#include "edit/attrs.h"
#include "graph/cluster.h"

typedef struct {
  const char *name;
  const sp_vertex *metadata, *first_member; // Either may be NULL.
  const char *device_type;                  // The first that a member states, or NULL.
  sp_placement placement; // Its counts are 0 unless the metadata gives sound ones.
} marked_cluster;

// One body, and its clusters.
typedef struct {
  sp_body *body;
  sp_findings *findings;
  sp_map by_name;
  SP_VECTOR(marked_cluster *) clusters;
  marked_cluster **cluster_of; // By node id. NULL on the host, where the boundary ops are too.
} survey;

static inline sp_place place_of(const sp_vertex *vertex, const marked_cluster *cluster) {
  return (sp_place){vertex->name, vertex->op, vertex->body->name, cluster ? cluster->name : NULL};
}

static inline bool is_replicated_input(const sp_vertex *vertex) {
  return sp_vertex_is(vertex, "TPUReplicatedInput");
}

static inline bool is_replicated_output(const sp_vertex *vertex) {
  return sp_vertex_is(vertex, "TPUReplicatedOutput");
}

static inline bool is_partitioned_input(const sp_vertex *vertex) {
  return sp_vertex_is(vertex, "TPUPartitionedInput") ||
         sp_vertex_is(vertex, "TPUPartitionedInputV2");
}

static inline bool is_partitioned_output(const sp_vertex *vertex) {
  return sp_vertex_is(vertex, "TPUPartitionedOutput") ||
         sp_vertex_is(vertex, "TPUPartitionedOutputV2");
}

static inline bool is_input_boundary(const sp_vertex *vertex) {
  return is_replicated_input(vertex) || is_partitioned_input(vertex);
}

static inline bool is_output_boundary(const sp_vertex *vertex) {
  return is_replicated_output(vertex) || is_partitioned_output(vertex);
}

// ---- structure.c ----

// Consumes `status`, which may be NULL, and reports its message under the rule.
void sp_find_status(sp_findings *findings, const sp_rule *rule, sp_place place, sp_status *status);
// A TPU op as the rewrite's own checks read one: with its numbers of inputs and outputs but no
// edges, and with its integers, flags and strings. NULL without memory.
sp_node *sp_view_as_node(const sp_vertex *vertex);

// ---- clusters.c ----

// Sorts the body's nodes into clusters, and checks their marks and metadata. False without memory.
bool sp_survey_clusters(survey *s);

// ---- edges.c and cycles.c ----

void sp_check_cluster_edges(const survey *s);
void sp_check_cluster_cycles(const survey *s);

// ---- members.c ----

// For a node that runs in the cluster, as a member or in a function that one calls.
void sp_check_member(const sp_vertex *vertex, const marked_cluster *cluster, sp_findings *findings);
