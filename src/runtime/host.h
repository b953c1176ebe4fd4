// What a host kernel sees: its node, its tensors, and the run that it is part of.
#pragma once

#include "base/cancel.h"
#include "base/pool.h"
#include "base/recorder.h"
#include "graph/graph.h"

// One session's TPU system, resources and threads.
typedef struct sp_runtime sp_runtime;

// Where a loop on the host has got to.
typedef struct sp_host_trip {
  const struct sp_host_trip *outer;
  const sp_node *loop;
  int64_t index;
} sp_host_trip;

// A thread of a kernel's own, such as a dataset's producer, makes one with only `runtime` and
// `cancel` set.
typedef struct sp_context {
  sp_runtime *runtime;
  sp_cancel *cancel;
  struct sp_execution *execution;  // The graph that this thread is running, if any.
  struct sp_reservation *reserved; // The cores that an enclosing TPUPartitionedCall holds.
  struct sp_activity *activity;    // Of a step that has its session to itself; see channels.h.
  int core;                        // In a host call: the first core of the replica that makes it.
  bool serves_step;                // Not an input pipeline. A profile and a pod care.
  const struct sp_call_site *site; // In a pod: the call, branch or loop that runs this graph.
  bool warms_up;                   // See sp_step_warm_up.
  int64_t step_number;             // In a monitored session: which run of its step this is, from 1.
  const sp_host_trip *trip;        // Of the innermost loop that runs this graph, or NULL.
} sp_context;

// Its caller adds the node's name to any error, and then releases the outputs that were set.
// Several threads may run one node at once.
typedef struct sp_host_call {
  const sp_context *context;
  const sp_node *node;
  const sp_graph *graph;
  sp_tensor *const *inputs; // Borrowed. Their dtypes match the signature; nothing else is checked.
  sp_tensor **outputs;      // NULL on entry. The kernel gives each a reference.

  // Private to the runtime.
  _Atomic(sp_tensor *) *memo;
  struct sp_host_plan *plan;
} sp_host_call;

// Runs a function that a node's attribute names, checking the number and dtypes of its arguments.
// The caller releases the results, one for each of graph->results, which are set only on success.
// A function outlives every resource and dataset of its session; the calling node may not.
SP_MUST_USE sp_status *sp_run_graph(const sp_context *context, const sp_graph *graph,
                                    sp_tensor *const *arguments, int argument_count,
                                    sp_tensor **results);

// Runs the node's kernel or lowering, checks its outputs, and names the node in any error.
SP_MUST_USE sp_status *sp_run_node(sp_host_call *call);

// The same two, for a caller that only hands the results on: they may be absent (see pod/remote.h).
SP_MUST_USE sp_status *sp_run_graph_unfetched(const sp_context *context, const sp_graph *graph,
                                              sp_tensor *const *arguments, int argument_count,
                                              sp_tensor **results);
SP_MUST_USE sp_status *sp_run_node_unfetched(sp_host_call *call);

// An argument of the function that the node is part of, borrowed. NULL unless the executor runs it.
const sp_tensor *sp_argument_of_caller(const sp_host_call *call, int index);

// Call this, holding no lock, before waiting for another thread or node. If other nodes of the step
// are ready, another thread takes them on. It is cheap when none is.
void sp_before_blocking(const sp_context *context);

sp_pool *sp_runtime_pool(const sp_runtime *runtime);
sp_recorder *sp_runtime_recorder(sp_runtime *runtime);

// Inputs that must hold one element. A bool counts as an integer.
SP_MUST_USE sp_status *sp_int_argument(const sp_host_call *call, int index, int64_t *out);
SP_MUST_USE sp_status *sp_string_argument(const sp_host_call *call, int index, sp_bytes *out);

// ---- Resources, which a session keeps by name. A name is any terminated string. ----

typedef sp_status *sp_resource_maker(const sp_host_call *call, const char *name, sp_object **out);

// Sets output 0 to a handle to the resource that the node's `container` and `shared_name` name, and
// makes the resource if there is none. An empty shared_name stands for the node's own name. With
// TensorFlow's name for anonymous resources, each call makes a new one that only handles keep
// alive. `make` runs under the table's lock. INVALID_ARGUMENT if the name belongs to another class.
SP_MUST_USE sp_status *sp_named_resource(sp_host_call *call, const sp_object_class *class,
                                         sp_resource_maker *make);

// Keeps `object` until sp_forget_resource or the end of the session; a second call changes nothing.
// *name, unique in the session, is the caller's to free.
SP_MUST_USE sp_status *sp_publish_resource(sp_runtime *runtime, sp_object *object, char **name);
// Undoes sp_publish_resource, if it was called. Handles that exist keep the object alive.
void sp_forget_resource(sp_runtime *runtime, sp_object *object);

// The session's one object of a class, borrowed; `make` runs the first time. Services are released
// when the session ends, before any resource or function, so that they can stop their threads.
typedef sp_status *sp_service_maker(sp_runtime *runtime, sp_object **out);
SP_MUST_USE sp_status *sp_runtime_service(sp_runtime *runtime, const sp_object_class *class,
                                          sp_service_maker *make, sp_object **out);
