#include "runtime/pod/placement/routing.h"

#include "runtime/executor/plan.h"
#include "runtime/pod/blueprints.h"
#include "runtime/pod/loans.h"
#include "runtime/pod/placement/destinations.h"
#include "runtime/pod/placement/homes.h"
#include "runtime/pod/remote.h"
#include "runtime/pod/remote_nodes.h"
#include "runtime/runtime.h"
#include "runtime/variable.h"

static bool is_large(const sp_tensor *tensor) {
  return sp_tensor_is_absent(tensor) || sp_type_bytes(&tensor->type) > SP_MOST_SMALL_BYTES;
}

static int either(int host, int otherwise) { return host == SP_UNPLACED ? otherwise : host; }

// ---- What a node names ----

int sp_task_of_call(const sp_host_call *call) {
  const sp_call_site *site = call->context->site;
  return either(sp_task_of_device(sp_bytes_of(call->node->device)),
                site ? site->host : SP_UNPLACED);
}

// The functions of a dataset run where it lives, whatever they name.
static int named_host(const sp_host_call *call) {
  const sp_context *context = call->context;
  int own = call->plan && context->serves_step ? call->plan->routes->named_hosts[call->node->id]
                                               : SP_UNPLACED;
  return either(own, context->site ? context->site->host : SP_UNPLACED);
}

// RemoteCall's target and an iterator's string handle both begin with a device.
static sp_status *host_in_string(const sp_host_call *call, int *out) {
  sp_tensor *text;
  SP_TRY(sp_tensor_fetch(call->inputs[0], &text));
  int task = sp_type_elements(&text->type) == 1 ? sp_task_of_device(*(const sp_bytes *)text->data)
                                                : SP_UNPLACED;
  sp_tensor_release(text);
  *out = task < sp_pod_host_count(call->context->runtime->pod) ? task : SP_UNPLACED;
  return NULL;
}

static bool is_remote_call(const sp_node *node) { return !node->op->lower; }

// ---- Variables ----

// A present tensor that is a value of its own, so that the host that made it need not keep it.
static sp_status *take_out(sp_tensor *value, sp_tensor **out) {
  sp_tensor *fetched;
  SP_TRY(sp_tensor_fetch_once(value, &fetched));
  sp_status *status = NULL;
  if (fetched == value) *out = sp_tensor_retain(value);
  else status = sp_tensor_create_from(&fetched->type, fetched->data, out);
  sp_tensor_release(fetched);
  return status;
}

static sp_status *write_at_home(sp_runtime *runtime, sp_variable *variable, sp_tensor *value) {
  int home = variable->home;
  if (home == SP_UNPLACED || !is_large(value) || sp_dtype_in(value->type.dtype, SP_OBJECTS) ||
      (sp_tensor_is_absent(value) && sp_host_holds(runtime->pod, home, value))) {
    sp_variable_write(variable, sp_original_of(value));
    return NULL;
  }
  sp_tensor *present, *moved = NULL;
  SP_TRY(take_out(value, &present));
  sp_status *status = sp_move_tensor(runtime->pod, present, home, &moved);
  if (!status) sp_variable_write(variable, moved);
  sp_tensor_release(moved);
  sp_tensor_release(present);
  return status;
}

// Otherwise the op's lowering has a complaint to make.
static bool is_sound_assignment(const sp_host_call *call, sp_variable *variable) {
  const sp_type *type = &call->inputs[1]->type;
  if (!variable || variable->dtype != type->dtype) return false;
  sp_tensor *old = sp_attr_bool(call->node, "validate_shape") ? sp_variable_read(variable) : NULL;
  bool fits = !old || sp_same_dims(&old->type, type);
  sp_tensor_release(old);
  return fits;
}

static sp_status *assign(sp_host_call *call) {
  sp_variable *variable = sp_variable_in(call->inputs[0]);
  if (!is_sound_assignment(call, variable)) return sp_run_node_here(call);
  if (call->node->output_count) call->outputs[0] = sp_tensor_retain(call->inputs[0]);
  return sp_at_node(write_at_home(call->context->runtime, variable, call->inputs[1]), call->node);
}

// An update runs where the first of its variables' values is.
static int host_of_value(sp_variable *variable) {
  sp_tensor *value = sp_variable_read(variable);
  int host = value && !sp_dtype_in(variable->dtype, SP_OBJECTS) ? sp_home_of(value) : SP_DRIVER;
  sp_tensor_release(value);
  return host;
}

// ---- The driver's choice ----

// The host that already has all the node's large inputs, which is `preferred` if that does. The
// driver if no host has them all, and SP_UNPLACED if there are none.
static int host_of_data(const sp_host_call *call, int preferred) {
  const sp_pod *pod = call->context->runtime->pod;
  int host = SP_UNPLACED;
  for (int i = 0; i < call->node->inputs.count; i++) {
    const sp_tensor *input = call->inputs[i];
    if (!is_large(input)) continue;
    if (host == SP_UNPLACED)
      host = preferred != SP_UNPLACED && sp_host_holds(pod, preferred, input) ? preferred
                                                                              : sp_home_of(input);
    else if (!sp_host_holds(pod, host, input)) return SP_DRIVER;
  }
  return host;
}

// An initial value is made where it will stay, unless it is cut from something larger.
static int host_of_arithmetic(const sp_host_call *call) {
  int destination = sp_destination_of_node(call);
  if (destination != SP_UNPLACED) return either(host_of_data(call, destination), destination);
  return either(named_host(call), host_of_data(call, SP_UNPLACED));
}

// A blueprint can be built anywhere, so it counts for less than any other handle.
static int host_of_handles(const sp_host_call *call, bool counts_blueprints) {
  for (int i = 0; i < call->node->inputs.count; i++) {
    sp_tensor *input = counts_blueprints ? sp_original_of(call->inputs[i]) : call->inputs[i];
    if (!sp_is_anchored(input) || sp_is_blueprint(input)) continue;
    sp_variable *variable = call->node->op->run ? NULL : sp_variable_in(input);
    return variable ? host_of_value(variable) : sp_home_of(input);
  }
  return SP_UNPLACED;
}

// What a dataset captures can be lent to it, so only the datasets that it reads tie it down.
static int host_of_dataset(const sp_host_call *call) {
  int host = named_host(call);
  for (int i = 0; i < call->node->inputs.count; i++) {
    sp_tensor *input = call->inputs[i];
    if (input->type.dtype != SP_VARIANT || !sp_is_anchored(input)) continue;
    if (!sp_is_blueprint(input)) return sp_home_of(input);
    host = either(host, sp_home_of(sp_original_of(input)));
  }
  return host;
}

static int host_of_other(const sp_host_call *call) {
  return either(host_of_handles(call, false),
                either(named_host(call), host_of_handles(call, true)));
}

// ---- Running ----

static sp_status *run_on(sp_host_call *call, int host) {
  if (host == SP_UNPLACED || host == SP_DRIVER) return sp_run_node_here(call);
  // Initial values are made one at a time, so that few of them are in the making at once.
  if (sp_destination_of_node(call) == SP_UNPLACED) sp_before_blocking(call->context);
  return sp_run_node_on(call, host);
}

static sp_status *run_arithmetic(sp_host_call *call) {
  int host = either(host_of_arithmetic(call), SP_DRIVER);
  SP_TRY(run_on(call, host));
  return host == SP_DRIVER ? sp_detach_outputs(call, host) : NULL;
}

// Any function that the node runs belongs to a dataset, not to the step.
static sp_status *run_with_instances(const sp_host_call *call, int host) {
  sp_context context = *call->context;
  context.serves_step = false;
  context.site = NULL;
  sp_host_call built = *call;
  built.context = &context;
  sp_arena arena = {0};
  host = either(host, SP_DRIVER);
  sp_status *status =
      sp_build_on(&context, host, call->inputs, call->node->inputs.count, &arena, &built.inputs);
  if (!status) status = run_on(&built, host);
  sp_arena_free(&arena);
  return status;
}

static sp_status *make_dataset(sp_host_call *call) {
  SP_TRY(run_with_instances(call, host_of_dataset(call)));
  const sp_context *context = call->context;
  bool may_travel = context->serves_step && context->runtime->devices.task_count > 1;
  return may_travel ? sp_keep_blueprints(call, call->inputs) : NULL;
}

static bool can_run_whole_on(const sp_host_call *call, int host) {
  const sp_node *node = call->node;
  for (int i = 0; i < node->inputs.count; i++)
    if (sp_is_anchored(call->inputs[i]) && sp_home_of(call->inputs[i]) != host) return false;
  // Only the driver can keep the blueprint of a dataset.
  for (int i = 0; i < node->output_count; i++)
    if (node->output_types[i] == SP_VARIANT && !is_remote_call(node)) return false;
  sp_routes needs = {.is_portable = true, .named_host = host};
  sp_add_needs_of_functions(&needs, node);
  return needs.is_portable;
}

// A function that needs the driver runs there, and sends its nodes to the host one by one.
static sp_status *run_function(sp_host_call *call, sp_role role) {
  sp_call_site site = {named_host(call), role == SP_ROLE_CALLS ? call : NULL};
  if (is_remote_call(call->node)) SP_TRY(host_in_string(call, &site.host));
  if (site.host > SP_DRIVER && can_run_whole_on(call, site.host)) return run_on(call, site.host);
  // In a model of one task, to name that task says nothing.
  if (site.host == SP_DRIVER && call->context->runtime->devices.task_count == 1)
    site.host = SP_UNPLACED;
  sp_context context = *call->context;
  context.site = &site;
  sp_host_call inner = *call;
  inner.context = &context;
  return sp_run_node_here(&inner);
}

static sp_status *route_from_driver(sp_host_call *call, sp_role role) {
  int host;
  switch (role) {
  case SP_ROLE_PASSES_ON:
  case SP_ROLE_COORDINATES: return sp_run_node_here(call);
  case SP_ROLE_COMPUTES: return run_arithmetic(call);
  case SP_ROLE_ASSIGNS: return assign(call);
  case SP_ROLE_CALLS:
  case SP_ROLE_STEERS: return run_function(call, role);
  case SP_ROLE_MAKES_DATASET: return make_dataset(call);
  case SP_ROLE_OPENS_HANDLE: SP_TRY(host_in_string(call, &host)); return run_on(call, host);
  case SP_ROLE_OTHER: break;
  }
  return run_with_instances(call, host_of_other(call));
}

// A serving host runs all that it can, and hands the rest to the driver.
static sp_status *route_from_server(sp_host_call *call, sp_role role, int own_host) {
  bool goes = sp_needs_driver(role);
  if (role == SP_ROLE_OPENS_HANDLE || (role == SP_ROLE_CALLS && is_remote_call(call->node))) {
    int host;
    SP_TRY(host_in_string(call, &host));
    goes = host != SP_UNPLACED && host != own_host;
  }
  for (int i = 0; role == SP_ROLE_OTHER && !goes && i < call->node->inputs.count; i++) {
    if (!sp_is_anchored(call->inputs[i])) continue;
    goes = sp_is_loan(call->inputs[i]);
    break;
  }
  if (!goes) return sp_run_node_here(call);
  sp_before_blocking(call->context);
  return sp_run_node_on(call, SP_DRIVER);
}

sp_status *sp_route_node(sp_host_call *call) {
  const sp_node *node = call->node;
  const sp_host_plan *plan = call->plan ? call->plan : call->graph->host_plan;
  bool is_planned =
      plan && plan->graph == call->graph && plan->routes && plan->routes->address.step;
  int own_host = sp_pod_host(call->context->runtime->pod);
  // What a cluster runs outside has no plan that another host could look it up in.
  if (!is_planned) return sp_run_node_here(call);
  sp_role role = plan->routes->roles[node->id];
  if (own_host != SP_DRIVER) return route_from_server(call, role, own_host);
  return route_from_driver(call, role);
}
