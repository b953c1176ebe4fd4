// What the files that describe one part of a model share.
#pragma once

#include "edit/attrs.h"
#include "edit/calls.h"
#include "graph/op.h"
#include "graph/op_families.h"
#include "inspect/description.h"

typedef struct sp_describer {
  const sp_inspector *inspector;
  const sp_description *description;
  const sp_model_options *options;
  const sp_map *ops; // Name to sp_op.
  sp_notebook *book;
  const sp_model *model;
  sp_editor *editor;
  sp_part_info *part;
  sp_bodies bodies;      // The graph, and then the functions that anything can call.
  sp_map interiors;      // clusters.c's, by function name.
  sp_map callers;        // By function name, the first node that names it.
  sp_words weight_inits; // Those of the line for softpod run.
} sp_describer;

// In the order in which they run.
void sp_describe_variables(sp_describer *describer);
void sp_describe_clusters(sp_describer *describer);
void sp_describe_host(sp_describer *describer);
void sp_describe_command(sp_describer *describer);
void sp_describe_forward_pass(sp_describer *describer);

// ---- values.c ----

// `shape` is NULL if it is unknown.
sp_value_info sp_make_value(sp_notebook *book, const char *name, Sp__DataType dtype,
                            const Sp__TensorShapeProto *shape);
// From a node's lists of types and shapes.
sp_value_list sp_listed_values(sp_notebook *book, const sp_vertex *vertex, const char *types,
                               const char *shapes);
// What can be told without inferring shapes. A handle stands for its variable, shards for their
// whole, and the name is that of the node where the value starts, also in a
// function's caller.
sp_value_info sp_trace_value(const sp_describer *describer, sp_outlet outlet);

// The node's annotation, else what its attributes imply. `kind` is NULL if it says nothing.
sp_sharding_info sp_read_sharding(sp_notebook *book, const sp_vertex *vertex, int cores);

// ---- nodes.c ----

#define SP_ITERATOR_OPS                                                                            \
  "Iterator IteratorV2 AnonymousIterator* MultiDeviceIterator AnonymousMultiDeviceIterator*"

// Empty on the host.
sp_bytes sp_cluster_mark(const sp_vertex *vertex);
// The name that a variable, an iterator or a table has in a session.
const char *sp_resource_name(const sp_vertex *vertex);

// Counts the node with the others of its op and `detail`. NULL without memory.
sp_tally *sp_count_node(sp_notebook *book, sp_tallies *tallies, const sp_vertex *vertex,
                        const char *detail);
// Counts it if it is an infeed or outfeed op.
void sp_count_transfer(const sp_describer *describer, sp_tallies *tallies, const sp_vertex *vertex);
// Counts it if it is a collective.
void sp_count_collective(sp_notebook *book, sp_tallies *tallies, const sp_vertex *vertex);
#define SP_TRANSFER_OPS "Infeed* Outfeed*"
#define SP_COLLECTIVE_OPS                                                                          \
  "CrossReplicaSum AllToAll CollectivePermute XlaAllReduce XlaReduceScatter CollectiveReduce* "    \
  "CollectiveGather* CollectiveAllToAll*"

// ---- edges.c ----

// Adds the arguments and results of a body's clusters. `cluster_of` goes by the nodes' ids.
void sp_describe_edges(const sp_describer *describer, const sp_body *body,
                       sp_cluster_info *const *cluster_of);
