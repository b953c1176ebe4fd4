#include "runtime/pod/placement/destinations.h"

#include "graph/op_families.h"
#include "runtime/executor/plan.h"
#include "runtime/pod/placement/homes.h"
#include "runtime/runtime.h"
#include "runtime/variable.h"

static void merge(sp_destination *into, sp_destination other) {
  if (!into->kind) *into = other;
  else if (other.kind && (other.kind != into->kind || other.index != into->index))
    *into = (sp_destination){SP_TO_SEVERAL};
}

static sp_destination merged_outputs(const sp_host_plan *plan, const sp_planned_node *planned) {
  sp_destination all = {0};
  for (int i = 0; i < planned->node->output_count; i++)
    merge(&all, plan->routes->destinations[planned->first_value + i]);
  return all;
}

// A handle's entry says which variable it is, and any other value's which one it goes into.
static void identify_handles(const sp_runtime *runtime, const sp_host_plan *plan) {
  sp_destination *destinations = plan->routes->destinations;
  for (int i = 0; i < plan->graph->parameters.count; i++) {
    const sp_node *parameter = plan->graph->parameters.items[i];
    if (parameter->output_types[0] == SP_RESOURCE)
      destinations[plan->nodes[parameter->id].first_value] = (sp_destination){SP_TO_ARGUMENT, i};
  }
  for (int id = 0; id < plan->node_count; id++) {
    const sp_node *node = plan->nodes[id].node;
    if (!node->op || !sp_makes_variable(node->op_name)) continue;
    int home = sp_home_of_handle(runtime, node);
    destinations[plan->nodes[id].first_value] =
        (sp_destination){SP_TO_HOST, home == SP_UNPLACED ? SP_DRIVER : home};
  }
}

static void trace_back(sp_host_plan *plan) {
  sp_destination *destinations = plan->routes->destinations;
  for (int i = 0; *plan->graph->name && i < plan->graph->results.count; i++)
    if (sp_port_type(plan->graph->results.items[i]) != SP_RESOURCE)
      merge(&destinations[plan->result_values[i]], (sp_destination){SP_TO_RESULT, i});
  for (int id = plan->node_count - 1; id >= 0; id--) {
    sp_planned_node *planned = &plan->nodes[id];
    sp_role role = plan->routes->roles[id];
    if (role == SP_ROLE_ASSIGNS)
      merge(&destinations[planned->input_values[1]], destinations[planned->input_values[0]]);
    bool makes_values = role == SP_ROLE_COMPUTES || role == SP_ROLE_CALLS;
    sp_destination all = makes_values ? merged_outputs(plan, planned) : (sp_destination){0};
    for (int i = 0; role == SP_ROLE_COMPUTES && i < planned->node->inputs.count; i++) {
      sp_destination *input = &destinations[planned->input_values[i]];
      merge(input, all);
      if (input->kind == SP_TO_SEVERAL) input->kind = SP_TO_PIECES;
    }
    planned->is_urgent = role == SP_ROLE_ASSIGNS || all.kind;
    plan->urgent_count += planned->is_urgent;
  }
}

static void require_host(sp_routes *routes, int host) {
  if (routes->named_host == SP_UNPLACED) routes->named_host = host;
  else if (host != SP_UNPLACED && host != routes->named_host) routes->is_portable = false;
}

void sp_add_needs_of_functions(sp_routes *needs, const sp_node *node) {
  for (int i = 0; i < node->attrs.count; i++) {
    const sp_attr *attr = &node->attrs.items[i];
    for (int j = 0; attr->kind == SP_ATTR_FUNC && j < attr->count; j++) {
      if (!attr->funcs[j]) continue;
      const sp_routes *inner = attr->funcs[j]->host_plan->routes;
      needs->is_portable &= inner->is_portable;
      require_host(needs, inner->named_host);
    }
  }
}

static void judge_portability(sp_routes *routes, const sp_graph *graph, const sp_node *node) {
  sp_role role = routes->roles[node->id];
  // These may lead to a request to the driver, which cannot look up a plan that a step owns.
  routes->is_portable &=
      !graph->is_outlined || (role != SP_ROLE_CALLS && role != SP_ROLE_OPENS_HANDLE);
  routes->is_portable &= !sp_needs_driver(role);
  if (role != SP_ROLE_PASSES_ON) require_host(routes, routes->named_hosts[node->id]);
  if (role == SP_ROLE_CALLS || role == SP_ROLE_STEERS) sp_add_needs_of_functions(routes, node);
}

sp_status *sp_plan_routes(const sp_runtime *runtime, sp_host_plan *plan, sp_arena *arena) {
  sp_routes *routes = plan->routes = SP_NEW(arena, sp_routes, 1);
  if (!routes) return sp_out_of_memory();
  *routes =
      (sp_routes){SP_NEW(arena, sp_role, plan->node_count), SP_NEW(arena, int, plan->node_count),
                  SP_NEW(arena, sp_destination, plan->value_count), true, SP_UNPLACED};
  if (!routes->roles || !routes->named_hosts || !routes->destinations) return sp_out_of_memory();
  for (int id = 0; id < plan->node_count; id++) {
    const sp_node *node = plan->nodes[id].node;
    routes->roles[id] = sp_routing_role(node);
    routes->named_hosts[id] = sp_host_of_task(runtime, node);
    judge_portability(routes, plan->graph, node);
  }
  identify_handles(runtime, plan);
  trace_back(plan);
  return NULL;
}

// The recursion is that of the calls, which import bounds.
static int resolve(const sp_host_call *call, sp_destination destination) {
  if (destination.kind == SP_TO_HOST) return destination.index;
  if (destination.kind == SP_TO_ARGUMENT) {
    const sp_tensor *handle = sp_argument_of_caller(call, destination.index);
    const sp_variable *variable = handle ? sp_variable_in(handle) : NULL;
    if (!variable) return SP_UNPLACED;
    return variable->home == SP_UNPLACED ? SP_DRIVER : variable->home;
  }
  const sp_call_site *site = call->context->site;
  if (destination.kind != SP_TO_RESULT || !site || !site->call ||
      sp_attr_func(site->call->node, "f")->host_plan != call->plan ||
      destination.index >= site->call->node->output_count)
    return SP_UNPLACED;
  return sp_destination_of_output(site->call, destination.index);
}

static bool is_routed(const sp_host_call *call) { return call->plan && call->plan->routes; }

int sp_destination_of_output(const sp_host_call *call, int index) {
  if (!is_routed(call)) return SP_UNPLACED;
  int value = call->plan->nodes[call->node->id].first_value + index;
  return resolve(call, call->plan->routes->destinations[value]);
}

int sp_destination_of_node(const sp_host_call *call) {
  if (!is_routed(call)) return SP_UNPLACED;
  return resolve(call, merged_outputs(call->plan, &call->plan->nodes[call->node->id]));
}

bool sp_is_cut_up(const sp_host_call *call, int index) {
  if (!is_routed(call)) return false;
  int value = call->plan->nodes[call->node->id].first_value + index;
  return call->plan->routes->destinations[value].kind == SP_TO_PIECES;
}
