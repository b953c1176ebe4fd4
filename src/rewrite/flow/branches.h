// A tree of If nodes that grows as nodes are added to it in topological order.
//
// Nodes on one predicate gather in one If until something outside it uses one of them. That closes
// it, and later nodes begin another, so no cycle can form. A value may thus be needed after its
// If, as the gradient of a conditional needs it: the other branch then yields a dead value.
#pragma once

#include "rewrite/flow/guard.h"
#include "rewrite/flow/outline.h"

// The graph that is being rewritten, or a branch inside it.
typedef struct sp_region {
  sp_graph *graph;
  struct sp_conditional *owner; // NULL for the root.
  int depth;
  sp_map latest;  // A predicate's order to its latest conditional here.
  sp_map exports; // A port to the output of the owner that carries it.
} sp_region;

typedef struct sp_conditional {
  sp_node *node;
  sp_region *outer, branches[2]; // By the predicate's value.
  bool closed;
  sp_map captures; // A port of `outer` to the index of the branches' parameter.
  SP_VECTOR(sp_dtype) output_types;
} sp_conditional;

// A port, and where its node lies.
typedef struct sp_located {
  sp_region *region;
  sp_port port;
} sp_located;

// Appends an empty conditional to `outer`, and makes it the latest one on its predicate.
SP_MUST_USE sp_status *sp_open_conditional(sp_outliner *o, sp_region *outer,
                                           const sp_predicate *predicate, sp_located value,
                                           sp_conditional **out);
// NULL if there is none, or it is closed.
sp_conditional *sp_find_conditional(const sp_region *outer, const sp_predicate *predicate);

SP_MUST_USE sp_status *sp_add_to_region(sp_outliner *o, sp_region *region, sp_node *node);

// The port of `region` that has the value.
SP_MUST_USE sp_status *sp_route_value(sp_outliner *o, sp_located value, sp_region *region,
                                      sp_port *out);
// Makes `user`, in `region`, wait for the source's node. A NULL user is the region's whole graph.
SP_MUST_USE sp_status *sp_route_control(sp_outliner *o, sp_located source, sp_region *region,
                                        sp_node *user);
// Adds an output that has the chosen branch's port.
SP_MUST_USE sp_status *sp_add_choice(sp_outliner *o, sp_conditional *conditional,
                                     const sp_port ports[2], sp_port *out);
// Makes the graph fail whenever it skips the region, which computes the result `node`.
SP_MUST_USE sp_status *sp_require_region(sp_outliner *o, const sp_region *region,
                                         const sp_node *node);
