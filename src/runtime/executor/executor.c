// The host executor: a ready queue that the calling thread drains, cheap nodes first.
//
// No thread is handed work until one is about to block. Then, if other nodes are ready, a standby
// thread takes the queue over. So a launch, an iterator and a host op overlap when they can, and a
// step in which nothing waits never leaves its thread.
#include <string.h>

#include "base/recycle.h"
#include "base/stack.h"
#include "runtime/absent.h"
#include "runtime/channels.h"
#include "runtime/executor/eager.h"
#include "runtime/executor/lent_inputs.h"
#include "runtime/executor/plan.h"
#include "runtime/monitor.h"
#include "runtime/pod/placement/routing.h"
#include "runtime/record.h"
#include "runtime/runtime.h"

// Each node enters one queue once, so a queue never wraps. Urgent nodes enter the slow one at its
// front, so each initial value is finished, and has left, before the next is begun.
typedef struct {
  int *ids;
  int taken, added;
} queue;

typedef struct sp_execution {
  sp_host_plan *plan;
  sp_context context; // For its nodes.
  const sp_context *caller;

  // Until a node sets this, on its way to blocking, the owner is alone and takes no lock.
  bool is_shared;
  pthread_mutex_t mutex; // Guards all that follows.
  pthread_cond_t standby_left;
  sp_tensor **values, **inputs;
  int *reads_left, *edges_left;
  int inputs_used;
  queue quick, slow;
  int standby_threads;
  bool standby_on_its_way, owner_waits;
  sp_status *failure;
} execution;

static void lock_if_shared(execution *x) {
  if (x->is_shared) pthread_mutex_lock(&x->mutex);
}

static void unlock_if_shared(execution *x) {
  if (x->is_shared) pthread_mutex_unlock(&x->mutex);
}

static bool has_work(const execution *x) {
  return !x->failure && (x->quick.taken < x->quick.added || x->slow.taken < x->slow.added);
}

static void make_ready(execution *x, int id) {
  const sp_planned_node *planned = &x->plan->nodes[id];
  queue *q = planned->is_slow ? &x->slow : &x->quick;
  if (planned->is_urgent) x->slow.ids[--x->slow.taken] = id;
  else q->ids[q->added++] = id;
}

// Called with the mutex held, which it lets go of while it wakes the nodes that are waiting.
static void fail(execution *x, sp_status *status) {
  if (x->failure) {
    sp_status_free(status);
    return;
  }
  x->failure = status;
  if (!x->plan->may_block) return;
  unlock_if_shared(x);
  sp_cancel_request(x->context.cancel);
  lock_if_shared(x);
}

static sp_status *check_outputs(const sp_host_call *call) {
  for (int i = 0; i < call->node->output_count; i++) {
    sp_dtype given = call->outputs[i] ? call->outputs[i]->type.dtype : SP_NO_DTYPE;
    if (given != call->node->output_types[i])
      return sp_error(SP_INVALID_ARGUMENT, "output %d is %s, but the node declares %s", i,
                      sp_dtype_name(given), sp_dtype_name(call->node->output_types[i]));
  }
  return NULL;
}

static sp_status *run_lowering(sp_host_call *call) {
  bool may_replay = call->plan && !(call->node->op->flags & SP_OP_FORWARDS);
  const struct sp_recipe *recipe =
      may_replay ? sp_find_recipe(&call->plan->nodes[call->node->id].recipe, call) : NULL;
  return recipe ? sp_follow_recipe(recipe, call) : sp_run_lowering_eagerly(call);
}

static inline sp_status *run_kernel(sp_host_call *call) {
  return call->node->op->run ? call->node->op->run(call) : run_lowering(call);
}

static inline sp_status *run_on_kept_inputs(sp_host_call *call) {
  return sp_may_keep_lent_input(call) ? sp_run_on_copies_of_lent_inputs(call, run_kernel)
                                      : run_kernel(call);
}

static inline sp_status *run_op(sp_host_call *call) {
  const sp_node *node = call->node;
  sp_status *status = sp_has_absent_tensors(call->context->runtime)
                          ? sp_run_on_present_inputs(call, run_on_kept_inputs)
                          : run_on_kept_inputs(call);
  if (!status) status = check_outputs(call);
  return status ? sp_at_node(status, node) : NULL;
}

sp_status *sp_run_node_here(sp_host_call *call) { return run_op(call); }

static inline sp_status *run_unmonitored(sp_host_call *call) {
  sp_runtime *runtime = call->context->runtime;
  if (sp_is_recording(runtime->recorder))
    return sp_run_recorded_node(call, runtime->pod ? sp_route_node : run_op);
  return runtime->pod ? sp_route_node(call) : run_op(call);
}

sp_status *sp_run_node_unfetched(sp_host_call *call) {
  const sp_monitor *monitor = call->context->runtime->monitor;
  return monitor ? sp_run_monitored_node(call, run_unmonitored) : run_unmonitored(call);
}

sp_status *sp_run_node(sp_host_call *call) {
  SP_TRY(sp_run_node_unfetched(call));
  if (!sp_has_absent_tensors(call->context->runtime)) return NULL;
  return sp_fetch_all(call->context, call->outputs, call->node->output_count);
}

static sp_status *run_node(const execution *x, sp_planned_node *planned, sp_tensor **inputs) {
  const sp_node *node = planned->node;
  if (sp_is_cancelled(x->context.cancel)) return sp_cancel_check(x->context.cancel);
  for (int i = 0, count = node->inputs.count; i < count; i++)
    inputs[i] = x->values[planned->input_values[i]];
  sp_host_call call = {
      &x->context,    node,   x->plan->graph, inputs, &x->values[planned->first_value],
      &planned->memo, x->plan};
  return sp_run_node_unfetched(&call);
}

const sp_tensor *sp_argument_of_caller(const sp_host_call *call, int index) {
  const execution *x = call->context->execution;
  if (!x || x->plan != call->plan) return NULL;
  return x->values[x->plan->nodes[x->plan->graph->parameters.items[index]->id].first_value];
}

static void drop_value(execution *x, int value) {
  sp_tensor_release(x->values[value]);
  x->values[value] = NULL;
}

// Frees the tensors that nothing will read again. Their destructors never wait, so the lock stays.
static void drop_spent_values(execution *x, const sp_planned_node *planned) {
  const int *inputs = planned->input_values;
  int *reads_left = x->reads_left, end = planned->first_value + planned->node->output_count;
  for (int i = 0, count = planned->node->inputs.count; i < count; i++)
    if (!--reads_left[inputs[i]]) drop_value(x, inputs[i]);
  for (int value = planned->first_value; value < end; value++)
    if (!reads_left[value]) drop_value(x, value);
}

// False if it failed.
static bool run_unlocked(execution *x, sp_planned_node *planned) {
  sp_tensor **inputs = x->inputs + x->inputs_used;
  x->inputs_used += planned->node->inputs.count;
  unlock_if_shared(x);
  sp_status *status = run_node(x, planned, inputs);
  lock_if_shared(x);
  if (status) fail(x, status);
  else drop_spent_values(x, planned);
  return !status;
}

// Called and left with the mutex held.
static void drain(execution *x) {
  while (has_work(x)) {
    queue *q = x->quick.taken < x->quick.added ? &x->quick : &x->slow;
    sp_planned_node *planned = &x->plan->nodes[q->ids[q->taken++]];
    if (!planned->is_passage && !run_unlocked(x, planned)) return;
    for (const int *id = planned->successors, *end = id + planned->successor_count; id < end; id++)
      if (!--x->edges_left[*id]) make_ready(x, *id);
  }
}

static void drain_on_standby(void *argument) {
  execution *x = argument;
  pthread_mutex_lock(&x->mutex);
  x->standby_on_its_way = false;
  drain(x);
  // The last one passes its turn to the owner, if that is waiting.
  if (--x->standby_threads || !x->owner_waits) sp_count_working_threads(&x->context, -1);
  else pthread_cond_signal(&x->standby_left);
  pthread_mutex_unlock(&x->mutex);
}

void sp_before_blocking(const sp_context *context) {
  for (execution *x = context->execution; x; x = x->caller->execution) {
    pthread_mutex_lock(&x->mutex);
    if (has_work(x) && !x->standby_on_its_way) {
      if (!x->is_shared) x->is_shared = true;
      sp_status *status = sp_standby_run(context->runtime->standby, drain_on_standby, x);
      x->standby_on_its_way = !status;
      x->standby_threads += !status;
      if (status) fail(x, status);
      else sp_count_working_threads(&x->context, 1);
    }
    pthread_mutex_unlock(&x->mutex);
  }
}

static void run_to_the_end(execution *x) {
  drain(x);
  if (x->standby_threads) {
    pthread_mutex_unlock(&x->mutex);
    sp_before_blocking(x->caller);
    pthread_mutex_lock(&x->mutex);
    x->owner_waits = x->standby_threads;
    if (x->owner_waits) sp_count_working_threads(&x->context, -1);
    while (x->standby_threads) pthread_cond_wait(&x->standby_left, &x->mutex);
  }
  unlock_if_shared(x);
}

static sp_status *check_arguments(const sp_graph *graph, sp_tensor *const *arguments, int count) {
  if (count != graph->parameters.count)
    return sp_error(SP_INVALID_ARGUMENT, "function '%s' takes %d arguments, but was given %d",
                    graph->name, graph->parameters.count, count);
  for (int i = 0; i < count; i++) {
    const sp_node *parameter = graph->parameters.items[i];
    if (arguments[i]->type.dtype != parameter->output_types[0])
      return sp_error(SP_INVALID_ARGUMENT, "argument '%s' of function '%s' must be %s, but is %s",
                      parameter->name, graph->name, sp_dtype_name(parameter->output_types[0]),
                      sp_type_text(&arguments[i]->type).text);
  }
  return NULL;
}

static size_t state_bytes(const sp_host_plan *plan) {
  size_t values = (size_t)plan->value_count, nodes = (size_t)plan->graph->nodes.count;
  return (values + (size_t)plan->input_count) * sizeof(sp_tensor *) +
         (values + 3 * nodes) * sizeof(int);
}

static void begin(execution *x, void *state, sp_tensor *const *arguments) {
  const sp_host_plan *plan = x->plan;
  const sp_graph *graph = plan->graph;
  x->values = state;
  x->inputs = x->values + plan->value_count;
  x->reads_left = (int *)(x->inputs + plan->input_count);
  x->edges_left = x->reads_left + plan->value_count;
  x->quick.ids = x->edges_left + graph->nodes.count;
  x->slow.ids = x->quick.ids + graph->nodes.count;
  x->slow.taken = x->slow.added = plan->urgent_count;
  memcpy(x->values, plan->constants, (size_t)plan->value_count * sizeof(sp_tensor *));
  memcpy(x->reads_left, plan->read_counts, (size_t)plan->value_count * sizeof(int));
  memcpy(x->edges_left, plan->edge_counts, (size_t)graph->nodes.count * sizeof(int));
  for (int i = 0; i < graph->parameters.count; i++)
    x->values[plan->nodes[graph->parameters.items[i]->id].first_value] = arguments[i];
  for (int i = 0; i < plan->first_nodes.count; i++) make_ready(x, plan->first_nodes.items[i]);
}

// Every value but the results has been dropped by now.
static void deliver(execution *x, sp_tensor **results) {
  for (int i = 0; i < x->plan->graph->results.count; i++) {
    int value = x->plan->result_values[i];
    results[i] = --x->reads_left[value] ? sp_tensor_retain(x->values[value]) : x->values[value];
  }
}

static void abandon(execution *x) {
  for (int id = 0; id < x->plan->graph->nodes.count; id++) {
    const sp_planned_node *planned = &x->plan->nodes[id];
    if (!planned->is_given)
      sp_tensor_release_all(&x->values[planned->first_value], planned->node->output_count);
  }
}

sp_status *sp_run_graph_unfetched(const sp_context *context, const sp_graph *graph,
                                  sp_tensor *const *arguments, int argument_count,
                                  sp_tensor **results) {
  SP_TRY(check_arguments(graph, arguments, argument_count));
  SP_TRY(sp_check_stack());
  SP_TRY(sp_cancel_check(context->cancel));
  sp_host_plan *plan = graph->host_plan;
  void *state = sp_block_alloc(state_bytes(plan));
  if (!state) return sp_out_of_memory();

  execution x = {
      plan, *context, context, false, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
  x.context.execution = &x;
  // One node's failure must wake the others, without cancelling the caller.
  sp_cancel own_cancel;
  if (plan->may_block) sp_cancel_init(x.context.cancel = &own_cancel, context->cancel);
  begin(&x, state, arguments);
  run_to_the_end(&x);
  if (plan->may_block) sp_cancel_destroy(&own_cancel);

  if (x.failure) abandon(&x);
  else deliver(&x, results);
  pthread_cond_destroy(&x.standby_left);
  pthread_mutex_destroy(&x.mutex);
  sp_block_free(state, state_bytes(plan));
  return x.failure;
}

sp_status *sp_run_graph(const sp_context *context, const sp_graph *graph,
                        sp_tensor *const *arguments, int argument_count, sp_tensor **results) {
  SP_TRY(sp_run_graph_unfetched(context, graph, arguments, argument_count, results));
  if (!sp_has_absent_tensors(context->runtime)) return NULL;
  sp_status *status = sp_fetch_all(context, results, graph->results.count);
  if (status) sp_tensor_release_all(results, graph->results.count);
  return status;
}
