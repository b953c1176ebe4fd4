#include "data/group_call.h"

#include <string.h>

#include "data/stacked.h"

// What one edge carries: either `common`, or one or both of the other forms.
typedef struct {
  sp_tensor *common, *stack;
  sp_tensor **rows;
  int reads_left;
} value;

typedef struct {
  sp_group_call *group;
  const sp_context *context;
  sp_arena arena;
  value **outputs; // By node id.
} evaluation;

static value *value_at(const evaluation *e, sp_port port) {
  return &e->outputs[port.node->id][port.index];
}

static bool succeeded(sp_status *status) {
  if (status) sp_status_free(status);
  return !status;
}

static void drop(const evaluation *e, value *v) {
  sp_tensor_release(v->common);
  sp_tensor_release(v->stack);
  if (v->rows) sp_tensor_release_all(v->rows, e->group->count);
  *v = (value){0};
}

static void note_size(const evaluation *e, const value *v) {
  size_t bytes = v->stack  ? sp_tensor_footprint(v->stack) / (size_t)e->group->count
                 : v->rows ? sp_tensor_footprint(v->rows[0])
                           : 0;
  if (bytes > e->group->largest) e->group->largest = bytes;
}

// ---- From one form to another ----

static bool make_room_for_rows(evaluation *e, value *v) {
  return (v->rows = SP_NEW(&e->arena, sp_tensor *, e->group->count));
}

// A stack's strings point into the rows, or into what those were made from. So rows are kept until
// the end, and are always copied out of a stack, never viewed.
static bool ensure_stack(evaluation *e, value *v) {
  if (v->stack) return true;
  const sp_type *row = &v->rows[0]->type;
  size_t bytes = sp_type_bytes(row);
  if (row->rank == SP_MAX_RANK || bytes > SP_STACKED_ROW_LIMIT ||
      sp_dtype_in(row->dtype, SP_OBJECTS))
    return false;
  int count = e->group->count;
  for (int i = 1; i < count; i++)
    if (!sp_same_type(&v->rows[i]->type, row)) return false;

  sp_type type = {row->dtype, row->rank + 1, {count}};
  memcpy(type.dims + 1, row->dims, (size_t)row->rank * sizeof *type.dims);
  if (!succeeded(sp_tensor_create(&type, &v->stack))) return false;
  for (int i = 0; i < count; i++)
    memcpy((char *)v->stack->data + (size_t)i * bytes, v->rows[i]->data, bytes);
  v->reads_left += row->dtype == SP_STRING;
  return true;
}

static bool ensure_rows(evaluation *e, value *v) {
  if (v->common || v->rows) return true;
  const sp_type *stack = &v->stack->type;
  sp_type row = {stack->dtype, stack->rank - 1};
  memcpy(row.dims, stack->dims + 1, (size_t)row.rank * sizeof *row.dims);
  size_t bytes = sp_type_bytes(&row);
  bool made = make_room_for_rows(e, v);
  for (int i = 0; made && i < e->group->count; i++)
    made = succeeded(
        sp_tensor_create_from(&row, (char *)v->stack->data + (size_t)i * bytes, &v->rows[i]));
  return made;
}

static sp_tensor *row_of(const value *v, int row) { return v->common ? v->common : v->rows[row]; }

// ---- Ways to run a node. Each leaves the call's outputs for its caller to release. ----

static value *input_of(const evaluation *e, const sp_node *node, int index) {
  return value_at(e, node->inputs.items[index]);
}

static bool run_once(evaluation *e, sp_host_call *call, sp_tensor **inputs) {
  const sp_node *node = call->node;
  for (int i = 0; i < node->inputs.count; i++) inputs[i] = input_of(e, node, i)->common;
  if (!succeeded(sp_run_node(call))) return false;
  for (int i = 0; i < node->output_count; i++)
    sp_element_move(&e->outputs[node->id][i].common, &call->outputs[i], 1);
  return true;
}

static bool run_on_stacks(evaluation *e, sp_host_call *call, sp_tensor **inputs) {
  const sp_node *node = call->node;
  bool *stacked = SP_NEW(&e->arena, bool, node->inputs.count + node->output_count);
  if (!stacked || e->group->count == 1) return false;
  for (int i = 0; i < node->inputs.count; i++) stacked[i] = !input_of(e, node, i)->common;
  if (!sp_may_run_stacked(node, stacked)) return false;
  for (int i = 0; i < node->inputs.count; i++) {
    value *input = input_of(e, node, i);
    if (stacked[i] && !ensure_stack(e, input)) return false;
    inputs[i] = stacked[i] ? input->stack : input->common;
  }

  bool *output_stacked = stacked + node->inputs.count;
  if (!sp_run_stacked(&(sp_stacked_call){call, e->group->count, stacked, output_stacked})) {
    sp_tensor_release_all(call->outputs, node->output_count);
    return false;
  }
  for (int i = 0; i < node->output_count; i++) {
    value *output = &e->outputs[node->id][i];
    sp_element_move(output_stacked[i] ? &output->stack : &output->common, &call->outputs[i], 1);
  }
  return true;
}

static bool run_on_rows(evaluation *e, sp_host_call *call, sp_tensor **inputs) {
  const sp_node *node = call->node;
  value *outputs = e->outputs[node->id];
  for (int i = 0; i < node->inputs.count; i++)
    if (!ensure_rows(e, input_of(e, node, i))) return false;
  for (int i = 0; i < node->output_count; i++)
    if (!make_room_for_rows(e, &outputs[i])) return false;
  for (int row = 0; row < e->group->count; row++) {
    for (int i = 0; i < node->inputs.count; i++) inputs[i] = row_of(input_of(e, node, i), row);
    if (sp_is_cancelled(e->context->cancel) || !succeeded(sp_run_node(call))) return false;
    for (int i = 0; i < node->output_count; i++)
      sp_element_move(&outputs[i].rows[row], &call->outputs[i], 1);
  }
  return true;
}

static bool pass_stack_on(evaluation *e, const sp_node *node) {
  if (!sp_node_is(node, "Identity")) return false;
  const value *input = input_of(e, node, 0);
  return !input->rows && (e->outputs[node->id]->stack = sp_tensor_retain(input->stack));
}

static bool run_node(evaluation *e, const sp_node *node) {
  sp_tensor **inputs = SP_NEW(&e->arena, sp_tensor *, node->inputs.count + node->output_count);
  if (!inputs) return false;
  _Atomic(sp_tensor *) memo = NULL;
  sp_host_call call = {.context = e->context,
                       .node = node,
                       .graph = e->group->function->graph,
                       .inputs = inputs,
                       .outputs = inputs + node->inputs.count,
                       .memo = &memo};
  bool varies = false;
  for (int i = 0; i < node->inputs.count; i++) varies |= !input_of(e, node, i)->common;
  // An object may have state, as a shuffled dataset has, so each element gets its own.
  for (int i = 0; i < node->output_count; i++)
    varies |= sp_dtype_in(node->output_types[i], SP_OBJECTS);
  bool ran = varies ? pass_stack_on(e, node) || run_on_stacks(e, &call, inputs) ||
                          run_on_rows(e, &call, inputs)
                    : run_once(e, &call, inputs);
  sp_tensor_release_all(call.outputs, node->output_count);
  if (!ran) return false;

  for (int i = 0; i < node->output_count; i++) note_size(e, &e->outputs[node->id][i]);
  for (int i = 0; i < node->inputs.count; i++)
    if (!--input_of(e, node, i)->reads_left) drop(e, input_of(e, node, i));
  return true;
}

// ---- The function ----

static bool count_reads(evaluation *e, const sp_graph *graph) {
  for (int id = 0; id < graph->nodes.count; id++) {
    const sp_node *node = graph->nodes.items[id];
    if (!(e->outputs[id] = SP_NEW(&e->arena, value, node->output_count))) return false;
    for (int i = 0; i < node->inputs.count; i++) input_of(e, node, i)->reads_left++;
  }
  for (int i = 0; i < graph->results.count; i++) value_at(e, graph->results.items[i])->reads_left++;
  return true;
}

static bool bind_parameters(evaluation *e, const sp_graph *graph) {
  const sp_group_call *group = e->group;
  int captured = graph->parameters.count - group->width;
  if (captured < 0 || captured > group->function->captured_count) return false;
  for (int i = 0; i < graph->parameters.count; i++) {
    const sp_node *parameter = graph->parameters.items[i];
    value *v = e->outputs[parameter->id];
    bool is_captured = i >= group->width;
    sp_tensor *first =
        is_captured ? group->function->captured[i - group->width] : group->arguments[i];
    if (first->type.dtype != parameter->output_types[0]) return false;
    if (is_captured) v->common = sp_tensor_retain(first);
    else if (!make_room_for_rows(e, v)) return false;
    for (int row = 0; v->rows && row < group->count; row++)
      v->rows[row] = sp_tensor_retain(group->arguments[row * group->width + i]);
    note_size(e, v);
  }
  return true;
}

static bool evaluate(evaluation *e, const sp_graph *graph) {
  if (!count_reads(e, graph) || !bind_parameters(e, graph)) return false;
  for (int id = 0; id < graph->nodes.count; id++)
    if (!graph->nodes.items[id]->is_parameter && !run_node(e, graph->nodes.items[id])) return false;
  int width = graph->results.count;
  for (int i = 0; i < width; i++)
    if (!ensure_rows(e, value_at(e, graph->results.items[i]))) return false;
  for (int row = 0; row < e->group->count; row++)
    for (int i = 0; i < width; i++)
      e->group->results[row * width + i] =
          sp_tensor_retain(row_of(value_at(e, graph->results.items[i]), row));
  return true;
}

bool sp_call_on_group(sp_group_call *group, const sp_context *context) {
  const sp_graph *graph = group->function->graph;
  if (graph->cluster_members.count) return false;
  _Alignas(16) char memory[8 << 10];
  evaluation e = {group, context};
  sp_arena_lend(&e.arena, memory, sizeof memory);
  e.outputs = SP_NEW(&e.arena, value *, graph->nodes.count);
  bool done = e.outputs && evaluate(&e, graph);
  for (int id = 0; e.outputs && id < graph->nodes.count && e.outputs[id]; id++)
    for (int i = 0; i < graph->nodes.items[id]->output_count; i++) drop(&e, &e.outputs[id][i]);
  sp_arena_free(&e.arena);
  return done;
}
