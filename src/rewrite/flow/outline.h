// What the passes over TensorFlow 1 control flow share. They move nodes out of a graph into the
// bodies of new nodes. A moved node keeps its id, so tables by id stay valid, until sp_seal.
#pragma once

#include "base/map.h"
#include "graph/graph.h"

// Loops and conditionals may nest this deep.
enum { SP_MAX_FLOW_NESTING = 64 };

typedef struct sp_outliner {
  const sp_map *ops;
  sp_arena *arena, scratch;
} sp_outliner;

// The Ref forms have the same roles.
typedef enum sp_role {
  SP_ORDINARY,
  SP_ENTER,
  SP_EXIT,
  SP_NEXT_ITERATION,
  SP_LOOP_COND,
  SP_SWITCH,
  SP_MERGE,
  SP_CONTROL_TRIGGER,
} sp_role;

sp_role sp_role_of(const sp_node *node);

static inline sp_status *sp_allocated(bool success) { return success ? NULL : sp_out_of_memory(); }

// ---- outline.c. Those that return a pointer give NULL without memory. ----

// Changes a node's op, and nothing else about it.
void sp_become(const sp_outliner *o, sp_node *node, const char *op_name);

// An empty graph, named after `origin`.
sp_graph *sp_new_body(sp_outliner *o, const sp_node *origin, const char *part);

// A node with no edges or outputs, which stands where `origin` does: it takes its name, position,
// device, cluster and outside-compilation mark.
sp_node *sp_add_like(sp_outliner *o, sp_graph *graph, const sp_node *origin, const char *op_name);
SP_MUST_USE sp_status *sp_add_outputs(sp_outliner *o, sp_node *node, const sp_ports *like);
// Takes a copy of the one value.
SP_MUST_USE sp_status *sp_add_attr_value(sp_outliner *o, sp_node *node, const char *name,
                                         sp_attr_kind kind, void *pointer);

// Adds a control edge, unless it repeats the last one.
SP_MUST_USE sp_status *sp_wait_for(sp_outliner *o, sp_node *node, sp_node *source);

// Makes `node` part of a body of `owner`, and `owner` stateful if it is.
SP_MUST_USE sp_status *sp_move_into(sp_outliner *o, sp_graph *body, sp_node *owner, sp_node *node);

// A map in the scratch arena from ports to numbers. -1 if the port is absent.
int sp_port_number(const sp_map *map, sp_port port);
SP_MUST_USE sp_status *sp_number_port(sp_outliner *o, sp_map *map, sp_port port, int number);

// Renumbers, prunes and sorts a graph whose own bodies are sealed.
SP_MUST_USE sp_status *sp_seal(sp_outliner *o, sp_graph *graph);
SP_FAILURE sp_status *sp_too_deep_error(const sp_node *node);

// ---- frames.c and conditionals.c. Each takes and leaves a sorted graph. ----

// Leaves the conditionals that lie outside all loops.
SP_MUST_USE sp_status *sp_outline_loops(sp_outliner *o, sp_graph *graph);
SP_MUST_USE sp_status *sp_outline_conditionals(sp_outliner *o, sp_graph *graph);

// ---- loop.c ----

// One iteration of a loop, with its test and its body still in one graph.
typedef struct sp_loop {
  // The While, with an input for each parameter of `iteration`: the variables, then the invariants.
  sp_node *node;
  // Its results are the predicate, each variable's next value, and then the value of each exit.
  sp_graph *iteration;
  int variable_count;
  sp_node *pivot; // What depends on it runs only if the predicate holds.
  sp_nodes exits; // Outside the loop, and still without inputs.
} sp_loop;

// Gives the While its functions and outputs, and wires the exits. `outer` holds the While.
SP_MUST_USE sp_status *sp_complete_loop(sp_outliner *o, sp_graph *outer, const sp_loop *loop);
