// All that is found out about a model, as plain data. docs/inspect.md explains each field, under
// its name in JSON. A string that is NULL, or a size of -1, is unknown or absent.
#pragma once

#include "cut/cut.h"
#include "import/contents.h"
#include "inspect/notebook.h"
#include "tensor/tensor.h"

typedef SP_VECTOR(const char *) sp_words;

typedef struct sp_value_info {
  const char *name, *tensor, *dtype;
  int rank;
  const int64_t *dims;
  int64_t bytes;
} sp_value_info;

typedef SP_VECTOR(sp_value_info) sp_value_list;

typedef struct sp_signature_info {
  const char *name;
  sp_value_list inputs, outputs;
} sp_signature_info;

typedef struct sp_checkpoint_info {
  const char *prefix, *problem;
  sp_value_list tensors;
} sp_checkpoint_info;

typedef struct sp_asset_info {
  const char *path, *tensor;
  bool exists;
} sp_asset_info;

// Nodes that are alike, and the first of them.
typedef struct sp_tally {
  const char *op, *node, *function;
  int64_t count;
  const char *note;
  sp_value_list values; // What an infeed or an outfeed carries.
  // Of a collective: [group][member], or [pair][source, target].
  const int64_t *groups;
  int group_count, group_size;
} sp_tally;

typedef struct sp_tallies {
  SP_VECTOR(sp_tally *) list;
  sp_map by_key;
} sp_tallies;

typedef struct sp_sharding_info {
  const char *kind, *problem;
  int rank;
  const int64_t *tiles; // Along each axis.
  int core_count;
  const int64_t *cores; // In row-major order of the tiles, a tile's copies together.
} sp_sharding_info;

// An argument or a result of a cluster.
typedef struct sp_edge_info {
  sp_value_info value;
  const char *kind;
  sp_sharding_info sharding;
} sp_edge_info;

typedef SP_VECTOR(sp_edge_info *) sp_edge_list;

typedef struct sp_cluster_info {
  const char *name, *function, *problem;
  int replicas, cores_per_replica, hosts;
  bool spmd, soft_placement;
  const int64_t *cores, *host_of_core; // [replica][logical core]; NULL without an assignment.
  int64_t node_count;
  sp_edge_list arguments, results;
  sp_tallies collectives, outside, transfers;
} sp_cluster_info;

typedef struct sp_iterator_info {
  const char *name, *op, *function;
  int shards; // 0 unless it is a multi-device iterator.
  sp_words stages;
  sp_value_list elements;
} sp_iterator_info;

typedef struct sp_command_info {
  sp_words words;
  const char *line;     // NULL if nothing would work.
  const char *obstacle; // Why not. Beside a line, it says that only the weights are lacking.
  sp_value_list feeds;
  bool makes_up_feeds; // Otherwise they come from feeds.npz.
  bool may_wait_long;  // For other requests to fill a batch, so the line has a timeout.
  const char *url;     // What the line maps to the folder "data", or NULL.
} sp_command_info;

// A mistake in how a cluster is put together.
typedef struct sp_fault_info {
  const char *rule, *node, *function, *message, *remedy;
} sp_fault_info;

typedef struct sp_part_info {
  const sp_part *source;
  const char *problem, *tensorflow_version;
  int producer;
  int64_t node_count, function_count;
  SP_VECTOR(sp_signature_info) signatures;
  sp_value_list placeholders, variables;
  sp_checkpoint_info checkpoint;
  SP_VECTOR(sp_asset_info) assets;
  SP_VECTOR(sp_cluster_info *) clusters;
  SP_VECTOR(sp_iterator_info *) iterators;
  sp_tallies transfers, services, ops, unsupported;
  SP_VECTOR(sp_fault_info) faults;
  sp_cut_suggestion cut;
  sp_words input_uses;                 // What reads each of the cut's inputs first.
  sp_command_info command, conversion; // The second cuts the forward pass out.
} sp_part_info;

typedef struct sp_description {
  const char *path; // As it was given.
  const char *format;
  sp_contents contents;
  sp_part_info *parts; // One for each of the contents'.
} sp_description;

// What only the layer above knows.
typedef struct sp_inspector {
  const struct sp_op *const *const *op_tables;
  // Checks all that the step reaches, without weights, and runs nothing.
  sp_status *(*try_step)(const sp_model *model, const sp_step_spec *spec);
  sp_status *(*try_cut)(const sp_model *model, const sp_cut_options *options);
} sp_inspector;

// Fails if no part of the file can be read. The description lives in the notebook.
SP_MUST_USE sp_status *sp_describe(const sp_inspector *inspector, const char *path,
                                   const sp_model_options *options, sp_notebook *book,
                                   sp_description *out);

// The sum of the sizes that are known.
int64_t sp_total_bytes(const sp_value_list *values);

// Each appends a whole document. They use `book` for scratch.
void sp_describe_as_text(const sp_description *description, sp_notebook *book, sp_text *out);
void sp_describe_as_html(const sp_description *description, sp_notebook *book, sp_text *out);
void sp_describe_as_json(const sp_description *description, sp_text *out);
