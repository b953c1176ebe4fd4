// The marks that put nodes into clusters, and each cluster's TPUReplicateMetadata.
#include <string.h>

#include "check/structure/survey.h"
#include "rewrite/placement.h"

static const sp_rule cluster_marks = {
    "cluster-marks", SP_SEVERITY_ERROR, true,
    "give every node of the cluster the same _tpu_replicate, or the same _replication_info with "
    "the _xla_compile_device_type 'TPU'"};
static const sp_rule single_core = {"single-core", SP_SEVERITY_WARNING, true,
                                    "wrap the computation in tpu.rewrite or strategy.run"};
static const sp_rule repeated_metadata = {"repeated-metadata", SP_SEVERITY_ERROR, true,
                                          "give each cluster a name of its own"};
static const sp_rule cluster_size = {"cluster-size", SP_SEVERITY_ERROR, true,
                                     "set num_replicas and num_cores_per_replica to at least 1"};
static const sp_rule device_assignment = {
    "device-assignment", SP_SEVERITY_ERROR, true,
    "make the assignment with DeviceAssignment.build, from the topology of the TPU that will run "
    "it"};
static const sp_rule unplaced_cluster = {
    "unplaced-cluster", SP_SEVERITY_WARNING, true,
    "pass a DeviceAssignment, unless TPUPartitionedCall will place the cluster"};

#define DEVICE_TYPE "_xla_compile_device_type"

static bool is_metadata(const sp_vertex *vertex) {
  return sp_vertex_is(vertex, "TPUReplicateMetadata");
}

// ---- Metadata ----

static void read_placement(const survey *s, marked_cluster *cluster) {
  const sp_vertex *metadata = cluster->metadata;
  sp_place place = place_of(metadata, cluster);
  if (!sp_vertex_attr(metadata, "num_replicas")) {
    sp_find(s->findings, &cluster_size, place, "it lacks the attribute num_replicas");
    return;
  }
  const sp_node *node = sp_view_as_node(metadata);
  if (!node) return;
  sp_status *status = sp_read_placement(node, &s->body->editor->arena, &cluster->placement);
  int cores = cluster->placement.cores_per_replica;
  sp_find_status(s->findings, cores ? &device_assignment : &cluster_size, place, status);
  if (!cores || sp_vertex_list(metadata, "device_assignment")->n_i) return;
  if (cores > 1)
    sp_find(s->findings, &unplaced_cluster, place,
            "it has %d cores per replica, but no device_assignment", cores);
  else if (sp_vertex_bytes(metadata, "topology").size)
    sp_find(s->findings, &unplaced_cluster, place, "it has a topology, but no device_assignment");
}

static void adopt_metadata(const survey *s, marked_cluster *cluster, const sp_vertex *metadata) {
  if (!cluster->metadata) {
    cluster->metadata = metadata;
    read_placement(s, cluster);
    return;
  }
  sp_find(s->findings, &repeated_metadata, place_of(metadata, cluster),
          "cluster '%s' already has the TPUReplicateMetadata '%s'", cluster->name,
          cluster->metadata->name);
}

// ---- Marks ----

// The attribute that names the node's cluster, or NULL.
static const char *mark_of(const sp_vertex *vertex) {
  if (sp_vertex_attr(vertex, "_tpu_replicate")) return "_tpu_replicate";
  return sp_vertex_attr(vertex, "_replication_info") ? "_replication_info" : NULL;
}

// NULL if the node states no valid one.
static const char *check_device_type(const survey *s, const sp_vertex *vertex) {
  if (sp_vertex_attr(vertex, "_tpu_replicate")) return "TPU";
  if (!sp_vertex_attr(vertex, DEVICE_TYPE)) {
    if (mark_of(vertex))
      sp_find(s->findings, &cluster_marks, place_of(vertex, NULL),
              "it has _replication_info, but no " DEVICE_TYPE);
    return NULL;
  }
  const char *type = sp_vertex_string(vertex, DEVICE_TYPE);
  if (!strcmp(type, "TPU") || !strcmp(type, "GPU") || !strcmp(type, "CPU")) return type;
  if (*type)
    sp_find(s->findings, &cluster_marks, place_of(vertex, NULL),
            "its " DEVICE_TYPE " is '%s', but must be TPU, GPU or CPU", type);
  return NULL;
}

static marked_cluster *find_cluster(survey *s, const char *name) {
  marked_cluster *cluster = sp_map_get_name(&s->by_name, name);
  if (cluster) return cluster;
  sp_editor *editor = s->body->editor;
  cluster = SP_EDIT_NEW(editor, marked_cluster, 1);
  if (!cluster || !sp_map_put_name(&s->by_name, &editor->arena, name, cluster)) {
    sp_editor_note(editor, sp_out_of_memory());
    return NULL;
  }
  cluster->name = name;
  SP_EDIT_PUSH(editor, &s->clusters, cluster);
  return cluster;
}

static void add_member(survey *s, const sp_vertex *vertex, const char *name, const char *type) {
  marked_cluster *cluster = s->cluster_of[vertex->id] = find_cluster(s, name);
  if (!cluster || !type) return;
  if (!cluster->first_member) {
    cluster->first_member = vertex;
    cluster->device_type = type;
  } else if (strcmp(type, cluster->device_type) != 0) {
    sp_find(s->findings, &cluster_marks, place_of(vertex, cluster),
            "it is to be compiled for a %s, but '%s' of the same cluster for a %s", type,
            cluster->first_member->name, cluster->device_type);
  }
}

// False unless the node is for a TPU, but names no cluster.
static bool sort_node(survey *s, const sp_vertex *vertex) {
  // These lie outside their cluster, even when they carry its name.
  if (is_input_boundary(vertex) || is_output_boundary(vertex) ||
      sp_vertex_is(vertex, "TPUCompilationResult"))
    return false;
  const char *mark = mark_of(vertex), *name = mark ? sp_vertex_string(vertex, mark) : "";
  if (mark && !*name)
    sp_find(s->findings, &cluster_marks, place_of(vertex, NULL), "its %s is empty", mark);
  if (is_metadata(vertex)) {
    marked_cluster *cluster = s->cluster_of[vertex->id] = find_cluster(s, name);
    if (cluster) adopt_metadata(s, cluster, vertex);
    return false;
  }
  const char *type = check_device_type(s, vertex);
  if (*name) add_member(s, vertex, name, type);
  return !mark && type && !strcmp(type, "TPU");
}

bool sp_survey_clusters(survey *s) {
  const sp_vertices *vertices = &s->body->vertices;
  s->cluster_of = SP_EDIT_NEW(s->body->editor, marked_cluster *, vertices->count);
  if (!s->cluster_of) return false;
  const sp_vertex *loner = NULL;
  for (int i = 0; i < vertices->count; i++)
    if (sort_node(s, vertices->items[i]) && !loner) loner = vertices->items[i];
  if (loner)
    sp_find(s->findings, &single_core, place_of(loner, NULL),
            "it is to be compiled for a TPU but names no cluster, which TensorFlow's bridge for "
            "replicated graphs refuses");
  return !s->body->editor->status;
}
