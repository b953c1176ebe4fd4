// Where the values of a plan are going: into which variable, or out as which result. A value can
// then be made on the host that will keep it.
#pragma once

#include "runtime/pod/placement/roles.h"
#include "runtime/pod/steps.h"

typedef struct sp_destination {
  enum {
    SP_TO_NOWHERE,
    SP_TO_HOST,     // A variable whose home is host `index`.
    SP_TO_ARGUMENT, // The variable that is argument `index` of the function.
    SP_TO_RESULT,   // Result `index` of the function.
    SP_TO_SEVERAL,
    SP_TO_PIECES, // Several, by way of nodes that each take a part.
  } kind;
  int index;
} sp_destination;

// What a plan knows in a pod.
typedef struct sp_routes {
  sp_role *roles;               // By node.
  int *named_hosts;             // By node: the host that its device names, or SP_UNPLACED.
  sp_destination *destinations; // By value.
  // Of the graph and the functions that it calls: whether one host could run all of it, and the
  // host that it would have to be, or SP_UNPLACED.
  bool is_portable;
  int named_host;
  sp_plan_address address;
} sp_routes;

// Sets plan->routes, and marks the nodes that lead to an assignment as urgent. The functions that
// the plan calls have been planned.
SP_MUST_USE sp_status *sp_plan_routes(const sp_runtime *runtime, struct sp_host_plan *plan,
                                      sp_arena *arena);

// Narrows is_portable and named_host to what the functions of a call, branch or loop need.
void sp_add_needs_of_functions(sp_routes *needs, const sp_node *node);

// The host that will keep one of the call's outputs, or SP_UNPLACED.
int sp_destination_of_output(const sp_host_call *call, int index);
// The same, if all the outputs that have one agree.
int sp_destination_of_node(const sp_host_call *call);
// Whether the output goes to several variables, a piece to each.
bool sp_is_cut_up(const sp_host_call *call, int index);

// What the call, branch or loop that is running a function passes on to its nodes.
typedef struct sp_call_site {
  int host;                 // For nodes that name none, or SP_UNPLACED.
  const sp_host_call *call; // If its outputs are the function's results. Otherwise NULL.
} sp_call_site;
