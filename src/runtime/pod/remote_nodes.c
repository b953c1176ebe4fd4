// A request holds the node, its variables, and its inputs. A reply holds the outputs, and the new
// value of each variable that changed.
#include "runtime/pod/remote_nodes.h"

#include <stdlib.h>

#include "runtime/executor/eager.h"
#include "runtime/executor/plan.h"
#include "runtime/pod/loans.h"
#include "runtime/pod/placement/destinations.h"
#include "runtime/pod/placement/routing.h"
#include "runtime/pod/steps.h"
#include "runtime/runtime.h"
#include "runtime/variable.h"
#include "tensor/views.h"

enum { NO_VARIABLE = -1 };

// ---- Asking ----

typedef struct {
  sp_host_call *call;
  int host;
  sp_arena arena;
  sp_packet request, reply;
  sp_variable *random_state;
  // Distinct, and in the order of their addresses, which is the order in which they are locked.
  SP_VECTOR(sp_variable *) variables;
} errand;

static int by_address(const void *left, const void *right) {
  uintptr_t a = (uintptr_t) * (sp_variable *const *)left;
  uintptr_t b = (uintptr_t) * (sp_variable *const *)right;
  return (a > b) - (a < b);
}

static sp_status *list_variables(errand *e) {
  const sp_host_call *call = e->call;
  if (e->host == SP_DRIVER || call->node->op->run) return NULL;
  if (call->node->op->flags & SP_OP_RANDOM) {
    SP_TRY(sp_random_state_of(call, &e->random_state));
    if (!SP_PUSH(&e->arena, &e->variables, e->random_state)) return sp_out_of_memory();
  }
  for (int i = 0; i < call->node->inputs.count; i++) {
    sp_variable *variable = sp_variable_in(call->inputs[i]);
    if (variable && !SP_PUSH(&e->arena, &e->variables, variable)) return sp_out_of_memory();
  }
  sp_variable **items = e->variables.items;
  int count = e->variables.count;
  if (count) qsort((void *)items, (size_t)count, sizeof(sp_variable *), by_address);
  e->variables.count = 0;
  for (int i = 0; i < count; i++)
    if (!i || items[i] != items[i - 1]) items[e->variables.count++] = items[i];
  return NULL;
}

static int index_of(const errand *e, sp_variable *variable) {
  if (!variable || !e->variables.count) return NO_VARIABLE;
  sp_variable **found =
      (sp_variable **)bsearch((const void *)&variable, (const void *)e->variables.items,
                              (size_t)e->variables.count, sizeof(sp_variable *), by_address);
  return (int)(found - e->variables.items);
}

static sp_status *put_request(errand *e) {
  const sp_host_call *call = e->call;
  sp_put_plan(&e->request, call->plan ? call->plan : call->graph->host_plan);
  sp_put_int(&e->request, call->node->id);
  sp_put_int(&e->request, e->variables.count);
  for (int i = 0; i < e->variables.count; i++) {
    sp_put_string(&e->request, e->variables.items[i]->name);
    sp_put_int(&e->request, e->variables.items[i]->dtype);
    sp_put_tensor(&e->request, e->variables.items[i]->value, SP_PASS_CHEAPLY);
  }
  sp_put_int(&e->request, index_of(e, e->random_state));
  for (int i = 0; i < call->node->inputs.count; i++) {
    int variable = index_of(e, sp_variable_in(call->inputs[i]));
    sp_put_int(&e->request, variable);
    if (variable == NO_VARIABLE)
      SP_TRY(sp_put_or_lend(call->context->runtime, &e->request, call->inputs[i], e->host));
  }
  for (int i = 0; i < call->node->output_count; i++)
    sp_put_int(&e->request, e->host != SP_DRIVER && sp_destination_of_output(call, i) == e->host);
  return NULL;
}

static sp_status *take_reply(errand *e) {
  sp_host_call *call = e->call;
  for (int i = 0; i < call->node->output_count; i++) {
    int64_t input = sp_take_int(&e->reply, -1, call->node->inputs.count - 1);
    if (input >= 0) call->outputs[i] = sp_tensor_retain(call->inputs[input]);
    else SP_TRY(sp_take_or_borrow(call->context->runtime, &e->reply, &call->outputs[i]));
  }
  for (int i = 0; i < e->variables.count; i++) {
    sp_tensor *value = sp_take_tensor(&e->reply, true);
    if (!value) continue;
    sp_tensor_release(e->variables.items[i]->value);
    e->variables.items[i]->value = sp_tensor_retain(value);
  }
  return sp_packet_check(&e->reply);
}

static sp_status *run_errand(errand *e) {
  const sp_context *context = e->call->context;
  SP_TRY(sp_at_node(put_request(e), e->call->node));
  SP_TRY(sp_ask(context->runtime->pod, e->host, SP_TOPIC_NODE, &e->request, context->cancel,
                &e->reply));
  return sp_at_node(take_reply(e), e->call->node);
}

sp_status *sp_run_node_on(sp_host_call *call, int host) {
  errand e = {call, host};
  sp_status *status = list_variables(&e);
  if (!status) {
    for (int i = 0; i < e.variables.count; i++) pthread_mutex_lock(&e.variables.items[i]->mutex);
    status = run_errand(&e);
    for (int i = 0; i < e.variables.count; i++) pthread_mutex_unlock(&e.variables.items[i]->mutex);
  }
  sp_packet_free(&e.request);
  sp_packet_free(&e.reply);
  sp_arena_free(&e.arena);
  return status;
}

// ---- Views ----

static sp_status *detach(sp_tensor **tensor) {
  if (!sp_tensor_is_part(*tensor)) return NULL;
  sp_tensor *copy;
  SP_TRY(sp_tensor_create_from(&(*tensor)->type, (*tensor)->data, &copy));
  sp_tensor_release(*tensor);
  *tensor = copy;
  return NULL;
}

sp_status *sp_detach_outputs(sp_host_call *call, int host) {
  for (int i = 0; i < call->node->output_count; i++)
    if (sp_destination_of_output(call, i) == host) SP_TRY(detach(&call->outputs[i]));
  return NULL;
}

// ---- Serving ----

typedef struct {
  sp_tensor *handle;
  const sp_tensor *value; // As it came.
} visitor;

typedef struct {
  const sp_context *context;
  int asker;
  sp_packet *request, *reply;
  sp_arena arena;
  sp_host_call call;
  visitor *variables;
  int variable_count;
  _Atomic(sp_tensor *) random_state;
  sp_tensor **inputs;
} service;

static sp_status *take_variable(service *s, visitor *out) {
  const char *name = sp_take_string(s->request);
  sp_dtype dtype = (sp_dtype)sp_take_int(s->request, 0, INT16_MAX);
  sp_tensor *value = sp_take_tensor(s->request, true);
  SP_TRY(sp_packet_check(s->request));
  sp_object *variable;
  SP_TRY(sp_variable_object_create(name, dtype, &variable));
  sp_variable_write((sp_variable *)variable, value);
  out->value = value;
  SP_TRY(sp_tensor_of_object(SP_RESOURCE, variable, &out->handle));
  return sp_arena_hold_tensor(&s->arena, out->handle) ? NULL : sp_out_of_memory();
}

// NULL if the request names none.
static sp_tensor *take_handle(service *s) {
  int64_t index = sp_take_int(s->request, NO_VARIABLE, s->variable_count - 1);
  return index == NO_VARIABLE ? NULL : s->variables[index].handle;
}

static sp_status *take_node(service *s) {
  sp_host_plan *plan;
  SP_TRY(sp_take_plan(s->context, s->request, &plan));
  int64_t id = sp_take_int(s->request, 0, plan->node_count - 1);
  s->variable_count = sp_take_count(s->request);
  SP_TRY(sp_packet_check(s->request));
  sp_planned_node *planned = &plan->nodes[id];
  s->inputs = SP_NEW(&s->arena, sp_tensor *, planned->node->inputs.count);
  s->variables = SP_NEW(&s->arena, visitor, s->variable_count);
  sp_tensor **outputs = SP_NEW(&s->arena, sp_tensor *, planned->node->output_count);
  if (!s->inputs || !s->variables || !outputs) return sp_out_of_memory();
  s->call = (sp_host_call){s->context, planned->node,  plan->graph, s->inputs,
                           outputs,    &planned->memo, plan};
  return NULL;
}

static sp_status *take_request(service *s) {
  SP_TRY(take_node(s));
  for (int i = 0; i < s->variable_count; i++) SP_TRY(take_variable(s, &s->variables[i]));
  atomic_init(&s->random_state, take_handle(s));
  if (atomic_load(&s->random_state)) s->call.memo = &s->random_state;
  for (int i = 0; i < s->call.node->inputs.count; i++) {
    s->inputs[i] = sp_tensor_retain(take_handle(s));
    if (!s->inputs[i]) SP_TRY(sp_take_or_borrow(s->context->runtime, s->request, &s->inputs[i]));
  }
  return sp_packet_check(s->request);
}

// The input that an output is, or -1. Only the first and the corresponding one ever are.
static int same_input(const sp_host_call *call, int output) {
  if (output < call->node->inputs.count && call->outputs[output] == call->inputs[output])
    return output;
  bool is_reference = call->node->inputs.count && sp_variable_in(call->inputs[0]) &&
                      sp_variable_in(call->inputs[0]) == sp_variable_in(call->outputs[output]);
  return is_reference ? 0 : -1;
}

static sp_status *put_reply(service *s) {
  for (int i = 0; i < s->call.node->output_count; i++) {
    if (sp_take_int(s->request, false, true)) SP_TRY(detach(&s->call.outputs[i]));
    int input = same_input(&s->call, i);
    sp_put_int(s->reply, input);
    if (input < 0)
      SP_TRY(sp_put_or_lend(s->context->runtime, s->reply, s->call.outputs[i], s->asker));
  }
  for (int i = 0; i < s->variable_count; i++) {
    sp_tensor *value = sp_variable_in(s->variables[i].handle)->value;
    sp_put_tensor(s->reply, value == s->variables[i].value ? NULL : value, SP_PASS_CHEAPLY);
  }
  return NULL;
}

sp_status *sp_handle_node(const sp_context *context, int asker, sp_packet *request,
                          sp_packet *reply) {
  sp_context own = {context->runtime, context->cancel};
  service s = {&own, asker, request, reply};
  sp_status *status = take_request(&s);
  // The driver has chosen this host, but a node that comes to the driver may have further to go.
  if (!status)
    status = asker == SP_DRIVER ? sp_run_node_here(&s.call) : sp_run_node_unfetched(&s.call);
  if (!status) status = put_reply(&s);
  if (s.call.node) {
    sp_tensor_release_all(s.inputs, s.call.node->inputs.count);
    sp_tensor_release_all(s.call.outputs, s.call.node->output_count);
  }
  sp_arena_free(&s.arena);
  return status;
}
